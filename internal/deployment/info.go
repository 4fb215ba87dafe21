package deployment

import (
	"cmp"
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

// ProcessorTime is that of the thread which runs commands, where the server tells it apart.
func (i Info) ProcessorTime() time.Duration {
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
