package deployment

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/heatsink/heatsink/internal/wire"
)

// Database is a database and the number of keys in it.
type Database struct {
	Index int
	Keys  int64
}

// DatabaseDenied reports whether the user may not use the database, as Valkey's ACL can say.
func DatabaseDenied(err error) bool {
	return wire.KeyDenied(err) && strings.Contains(err.Error(), "to access database")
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
		} else if DatabaseDenied(err) { // it may hold keys, and later ones may be allowed
			found = append(found, Database{Index: index})
			continue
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

// Swaps returns how often the node has run SWAPDB, as far as it tells. A cluster
// cannot swap databases.
func (c *Conn) Swaps() (n int64, known bool, err error) {
	if c.Kind == Cluster {
		return 0, false, nil
	}
	info, err := c.Info("commandstats")
	return number(info.Part("cmdstat_swapdb", "calls")), info != nil, err
}
