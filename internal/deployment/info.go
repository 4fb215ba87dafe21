package deployment

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heatsink/heatsink/internal/wire"
)

// Info holds the fields of an INFO reply.
type Info map[string]string

// Info returns a section of INFO, or nil if the command is not available.
func (c *Conn) Info(section string) (Info, error) {
	reply, err := c.Do("INFO", section)
	if wire.Unavailable(err) {
		return nil, nil
	}
	return parseInfo(reply.Text), err
}

func parseInfo(text string) Info {
	info := Info{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			info[name] = value
		}
	}
	return info
}

// Int returns a field as a number, or 0.
func (i Info) Int(field string) int64 { return number(i[field]) }

// Part returns one item of a field such as "keys=3,expires=0".
func (i Info) Part(field, name string) string {
	for item := range strings.SplitSeq(i[field], ",") {
		if value, ok := strings.CutPrefix(item, name+"="); ok {
			return value
		}
	}
	return ""
}

// processorTime is that of the thread which runs commands, where the server tells it apart.
func (i Info) processorTime() time.Duration {
	var total time.Duration
	for _, field := range []string{"used_cpu_sys", "used_cpu_user"} {
		seconds, _ := strconv.ParseFloat(cmp.Or(i[field+"_main_thread"], i[field]), 64)
		total += time.Duration(seconds * float64(time.Second))
	}
	return total
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// Database is a database and the number of keys in it.
type Database struct {
	Index int
	Keys  int64
}

// maxProbedDatabases ends the search on a proxy that accepts every SELECT.
const maxProbedDatabases = 1024

// Databases lists the node's databases that may hold keys, in order. With an
// answer as its error, it returns those that it found before that.
func (c *Conn) Databases() ([]Database, error) {
	info, err := c.Info("keyspace")
	if err != nil {
		return nil, err
	}
	if info == nil {
		return c.probeDatabases()
	}
	// A proxy may list nothing though it has keys.
	found := []Database{{0, number(info.Part("db0", "keys"))}}
	for field := range info {
		if index, err := strconv.Atoi(strings.TrimPrefix(field, "db")); err == nil && index > 0 {
			found = append(found, Database{index, number(info.Part(field, "keys"))})
		}
	}
	slices.SortFunc(found, func(a, b Database) int { return a.Index - b.Index })
	return found, nil
}

func (c *Conn) probeDatabases() ([]Database, error) {
	var found []Database
	for index := range maxProbedDatabases {
		if err := c.Select(index); wire.HasCode(err, "ERR") {
			break
		} else if err != nil {
			return found, err
		}
		if size, err := c.Do("DBSIZE"); err != nil || size.Int > 0 || index == 0 {
			found = append(found, Database{index, size.Int})
		}
	}
	return found, nil
}

// MayHaveFieldExpiry is false if the server says that no hash in the selected database has a field that expires.
func (c *Conn) MayHaveFieldExpiry() bool {
	info, _ := c.Info("keyspace")
	db := "db" + strconv.Itoa(c.db)
	return cmp.Or(info.Part(db, "subexpiry"), info.Part(db, "keys_with_volatile_items")) != "0"
}

// AwaitReplicas gives that many replicas up to a second to catch up with
// this connection's writes. The server is idle meanwhile, so it is not paced.
func (c *Conn) AwaitReplicas(n int64) error {
	c.Queue("WAIT", strconv.FormatInt(n, 10), strconv.FormatInt(min(c.dialer.Timeout/2, time.Second).Milliseconds()+1, 10))
	_, err := c.link.Exchange()
	return err
}
