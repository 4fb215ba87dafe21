// Package wire speaks Redis's protocol where go-redis does not serve: on the
// tracking link, which must read pushes while idle, in bigkey, for speed, and
// for MONITOR.
package wire

import (
	"bufio"
	"errors"
	"io"
	"strconv"
)

const (
	bufferSize = 64 << 10
	maxBulk    = 1 << 30
	itemBytes  = 64 // what an item counts for, beside its text
)

var (
	// ErrProtocol says that the other end does not speak RESP.
	ErrProtocol = errors.New("the answer is not one that Redis gives")
	errTooLarge = errors.New("a reply is too large, or nested too deeply")
)

// AppendCommand appends a command as it is sent.
func AppendCommand(out []byte, args ...string) []byte {
	out = appendHeader(out, '*', len(args))
	for _, arg := range args {
		out = append(append(appendHeader(out, '$', len(arg)), arg...), '\r', '\n')
	}
	return out
}

func appendHeader(out []byte, kind byte, n int) []byte {
	if n < 10 {
		return append(out, kind, '0'+byte(n), '\r', '\n')
	}
	return append(strconv.AppendInt(append(out, kind), int64(n), 10), '\r', '\n')
}

// Reader reads RESP2 and RESP3.
type Reader struct {
	in          *bufio.Reader
	limit, left int64
	maxDepth    int
}

// NewReader returns a Reader that refuses, as soon as a header shows it, a reply
// of over limit bytes or maxDepth levels, and a string of over 1 GiB.
func NewReader(in io.Reader, limit int64, maxDepth int) *Reader {
	return &Reader{in: bufio.NewReaderSize(in, bufferSize), limit: limit, maxDepth: maxDepth}
}

// Read reads the next reply or push into a zero Reply.
func (r *Reader) Read(into *Reply) error {
	r.left = r.limit
	return r.read(into, 0)
}

func (r *Reader) read(into *Reply, depth int) error {
	line, err := r.in.ReadSlice('\n')
	if err != nil {
		return err
	}
	if len(line) < 3 || line[len(line)-2] != '\r' {
		return ErrProtocol
	}
	if r.left -= int64(len(line)) + itemBytes; r.left < 0 || depth > r.maxDepth {
		return errTooLarge
	}
	kind, body := line[0], line[1:len(line)-2]
	switch kind {
	case '_':
		return nil
	case '+', '-', ',', '#', '(':
		into.Kind, into.Text = kind, string(body)
		return nil
	}
	n, err := strconv.ParseInt(string(body), 10, 64)
	switch {
	case err != nil:
		return ErrProtocol
	case kind == ':':
		into.Kind, into.Int = kind, n
		return nil
	case n == -1:
		return nil
	case n < 0:
		return ErrProtocol
	case n > min(r.left, maxBulk):
		return errTooLarge
	}
	switch into.Kind = kind; kind {
	case '!':
		into.Kind = '-'
		fallthrough
	case '$', '=':
		r.left -= n
		into.Text, err = r.readBulk(int(n))
		return err
	case '%':
		return r.readItems(into, 2*n, depth+1)
	case '*', '~', '>':
		return r.readItems(into, n, depth+1)
	}
	return ErrProtocol
}

func (r *Reader) readItems(into *Reply, n int64, depth int) (err error) {
	into.Items = make([]Reply, 0, min(n, 4096))
	for ; n > 0 && err == nil; n-- {
		into.Items = append(into.Items, Reply{})
		err = r.read(&into.Items[len(into.Items)-1], depth)
	}
	return err
}

func (r *Reader) readBulk(n int) (string, error) {
	if n+2 > bufferSize {
		data := make([]byte, n+2)
		_, err := io.ReadFull(r.in, data)
		return string(data[:n]), err
	}
	data, err := r.in.Peek(n + 2)
	if err != nil {
		return "", err
	}
	text := string(data[:n])
	_, err = r.in.Discard(n + 2)
	return text, err
}
