package tracking

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
)

// Limits on one message. A link asks only for TTLs, and watches keys of at most 1 KiB.
const (
	maxMessageBytes = 8 << 20
	maxDepth        = 8
	elementBytes    = 64 // what an element counts for, beside its text
)

var errTooLarge = errors.New("a message is over 8 MiB or nested more than 8 deep")

// message is a RESP3 value. A map's keys and values alternate in items.
type message struct {
	kind  byte
	text  string
	items []message
}

func (m message) failed() bool { return m.kind == '-' || m.kind == '!' }

func readMessage(r *bufio.Reader) (message, error) {
	budget := maxMessageBytes
	return readValue(r, &budget, 0)
}

func readValue(r *bufio.Reader, budget *int, depth int) (message, error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return message{}, err
	}
	if *budget -= len(line) + elementBytes; *budget < 0 || depth > maxDepth {
		return message{}, errTooLarge
	}
	if len(line) < 3 || line[len(line)-2] != '\r' {
		return message{}, errors.New("a line does not end in CRLF")
	}
	m := message{kind: line[0]}
	header := string(line[1 : len(line)-2])
	switch m.kind {
	case '+', '-', ':', ',', '#', '(', '_':
		m.text = header
		return m, nil
	case '$', '=', '!', '*', '~', '>', '%':
	default:
		return m, fmt.Errorf("unknown RESP type %q", m.kind)
	}

	n, err := strconv.Atoi(header)
	switch {
	case err != nil:
		return m, errors.New("a length is not a number")
	case n < 0:
		return message{kind: '_'}, nil
	case n > *budget:
		return m, errTooLarge
	case m.kind == '$' || m.kind == '=' || m.kind == '!':
		*budget -= n
		text := make([]byte, n+2)
		_, err = io.ReadFull(r, text)
		m.text = string(text[:n])
		return m, err
	case m.kind == '%':
		n *= 2
	}
	for range n {
		item, err := readValue(r, budget, depth+1)
		if err != nil {
			return m, err
		}
		m.items = append(m.items, item)
	}
	return m, nil
}

func appendCommand(b []byte, args ...string) []byte {
	b = fmt.Appendf(b, "*%d\r\n", len(args))
	for _, arg := range args {
		b = fmt.Appendf(b, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return b
}
