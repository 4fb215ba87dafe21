package backup

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"

	"github.com/heatsink/heatsink/internal/chunk"
	"github.com/heatsink/heatsink/internal/keyname"
)

// Reader reads a file's keys in order. Its memory is that of the longest frame.
// After an error, every call returns that error.
type Reader struct {
	in     *bufio.Reader
	offset int64
	frame  bytes.Buffer
	inKey  bool
	err    error
}

// NewReader checks that in is a backup.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReader(in)}
	line, err := r.in.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	}
	switch rest, ok := strings.CutPrefix(string(line), magic); {
	case !ok || err != nil:
		return nil, errors.New("it is not a bigkeyscan backup")
	case rest == version+"\r\n":
		return nil, errors.New("the backup was damaged by a copy in text mode")
	case rest != version+"\n":
		return nil, fmt.Errorf("the backup is of version %s, which needs a newer bigkeyscan", keyname.Text(strings.TrimSpace(rest)))
	}
	r.offset = int64(len(line))
	return r, nil
}

// Next moves to the next key, past what is left of this one. It returns io.EOF
// at the end of a whole file.
func (r *Reader) Next() (Key, error) {
	if err := r.Chunks(func(chunk.Chunk) error { return nil }); err != nil {
		return Key{}, err
	}
	c := r.read()
	k, ok := parseKey(c.Items)
	switch {
	case r.err != nil:
	case c.Kind == beginKey && ok:
		r.inKey = true
	case c.Kind != endFile:
		r.damaged("a frame is out of place")
	default:
		if _, r.err = r.in.Peek(1); r.err == nil {
			r.damaged("something follows its end")
		}
	}
	return k, r.err
}

// Chunks passes the rest of the key's chunks to visit. It returns nil only if the key is whole.
func (r *Reader) Chunks(visit func(chunk.Chunk) error) error {
	for r.inKey && r.err == nil {
		switch c := r.read(); {
		case r.err != nil:
		case c.Kind == endKey:
			r.inKey = false
		case c.Kind == beginKey, c.Kind == endFile:
			r.damaged("a key has no end")
		default:
			if err := visit(c); err != nil {
				return err
			}
		}
	}
	return r.err
}

func (r *Reader) read() chunk.Chunk {
	r.frame.Reset()
	if !r.fill(headSize) {
		return chunk.Chunk{}
	}
	size := int64(binary.BigEndian.Uint32(r.frame.Bytes()[1:]))
	if size > maxFrameBytes {
		r.damaged("a frame is longer than 1 GiB")
	}
	if r.err != nil || !r.fill(size+crc32.Size) {
		return chunk.Chunk{}
	}
	frame, sum := r.frame.Bytes()[:headSize+size], r.frame.Bytes()[headSize+size:]
	if crc32.Checksum(frame, castagnoli) != binary.BigEndian.Uint32(sum) {
		r.damaged("a checksum is wrong")
		return chunk.Chunk{}
	}
	c, text := chunk.Chunk{Kind: chunk.Kind(frame[0])}, string(frame)
	for at := headSize; at < len(frame); {
		n, width := binary.Uvarint(frame[at:])
		if at += width; width <= 0 || n > uint64(len(frame)-at) || len(c.Items) == maxFrameItems {
			r.damaged("a frame is malformed")
			return chunk.Chunk{}
		}
		c.Items = append(c.Items, text[at:at+int(n)])
		at += int(n)
	}
	r.offset += int64(r.frame.Len())
	return c
}

// fill grows the frame only as bytes arrive, so a wrong length allocates nothing.
func (r *Reader) fill(n int64) bool {
	if _, r.err = io.CopyN(&r.frame, r.in, n); errors.Is(r.err, io.EOF) {
		r.err = fmt.Errorf("the backup is cut short at byte %d", r.offset+int64(r.frame.Len()))
	}
	return r.err == nil
}

func (r *Reader) damaged(how string) {
	r.err = fmt.Errorf("the backup is damaged near byte %d: %s", r.offset, how)
}
