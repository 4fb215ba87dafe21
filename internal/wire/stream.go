package wire

import (
	"bufio"
	"bytes"
	"errors"
	"time"
)

// Send writes commands whose replies are left to ReadLine. It may be called
// while ReadLine waits.
func (c *Conn) Send(commands ...[]string) error {
	var out []byte
	for _, args := range commands {
		out = AppendCommand(out, args...)
	}
	if err := c.link.SetWriteDeadline(time.Now().Add(c.timeout)); err != nil {
		return err
	}
	_, err := c.link.Write(out)
	return err
}

// ReadLine appends the next line to buf, with its marker and without its end. It
// stops inside a line that takes buf past limit, after which c can only be closed.
func (c *Conn) ReadLine(buf []byte, limit int) (line []byte, whole bool, err error) {
	for len(buf) <= limit {
		part, err := c.in.in.ReadSlice('\n')
		if buf = append(buf, part...); !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.TrimSuffix(buf, []byte("\r\n")), err == nil, err
		}
	}
	return buf, false, nil
}
