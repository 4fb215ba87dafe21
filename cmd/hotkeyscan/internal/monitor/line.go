package monitor

import (
	"bytes"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heatsink/heatsink/internal/command"
)

// Request is a command that a server ran, without its values.
type Request struct {
	DB      int
	Client  string // a host, "lua" or a Unix socket
	Command string // in lower case; "" if it is not a known one
	Write   bool
	Keys    []string // each once
}

// parser reads lines such as
//
//	+1700000000.000001 [0 10.0.0.7:51234] "set" "key" "value"
type parser struct{ args []any }

// parse overwrites line, and keeps no part of it. Of a line that is cut short, it
// reads the arguments that are whole.
func (p *parser) parse(line []byte) (r Request, ok bool) {
	_, line, _ = bytes.Cut(line, []byte(" ["))
	db, line, _ := bytes.Cut(line, []byte(" "))
	client, line, ok := bytes.Cut(line, []byte(`] "`))
	n, err := strconv.Atoi(string(db))
	if !ok || err != nil {
		return r, false
	}
	r.DB, r.Client = n, string(client)
	if host, _, err := net.SplitHostPort(r.Client); err == nil && host != "unix" {
		r.Client = host
	}
	args := p.args[:0]
	for more := true; more; {
		var arg []byte
		if arg, line, more = unquote(line); more {
			args = append(args, arg)
			line, more = bytes.CutPrefix(line, []byte(` "`))
		}
	}
	p.args = args
	defer clear(args)
	spec := command.Lookup(args)
	if spec.Is(command.Unknown) { // any of its arguments may be a value
		return r, true
	}
	r.Command, r.Write = spec.Name, spec.Is(command.Write)
	keys := spec.Keys(args)
	for i := range keys.Len() {
		r.Keys = append(r.Keys, strings.Clone(command.Text(args[keys.At(i)])))
	}
	slices.Sort(r.Keys)
	r.Keys = slices.Compact(r.Keys)
	return r, true
}

// timeOf returns the time on a line, since 1970.
func timeOf(line []byte) (at time.Duration, ok bool) {
	stamp, _, _ := bytes.Cut(line, []byte(" "))
	seconds, err := strconv.ParseFloat(string(stamp), 64)
	return time.Duration(seconds * float64(time.Second)), err == nil
}

// unquote decodes text in place, up to the quote that closes it.
func unquote(text []byte) (arg, rest []byte, closed bool) {
	arg = text[:0]
	for i := 0; i < len(text); i++ {
		b := text[i]
		switch {
		case b == '"':
			return arg, text[i+1:], true
		case b != '\\':
		case i+3 < len(text) && text[i+1] == 'x':
			n, _ := strconv.ParseUint(string(text[i+2:i+4]), 16, 8)
			b, i = byte(n), i+3
		case i+1 < len(text):
			i++
			b = text[i]
			if at := strings.IndexByte("nrtab", b); at >= 0 {
				b = "\n\r\t\a\b"[at]
			}
		}
		arg = append(arg, b)
	}
	return nil, nil, false
}
