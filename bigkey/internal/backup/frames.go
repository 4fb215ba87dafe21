package backup

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/heatsink/heatsink/bigkey/internal/chunk"
)

// damage is a fault in what a file holds, as against a failure to read it.
type damage string

func (d damage) Error() string { return string(d) }

func damagedAt(offset int64, how string) error {
	return damage(fmt.Sprintf("the backup is damaged near byte %d: %s", offset, how))
}

// frames reads frames one after another. Its memory is that of the longest.
type frames struct {
	in     *bufio.Reader
	offset int64 // of the next byte of in
	frame  bytes.Buffer
}

// next returns the next frame. After a wrong checksum, it is where the frame claimed to end.
func (f *frames) next() (chunk.Chunk, error) {
	start := f.offset
	f.frame.Reset()
	if err := f.fill(headSize); err != nil {
		return chunk.Chunk{}, err
	}
	size := bodySize(f.frame.Bytes())
	if size > maxFrameBytes {
		return chunk.Chunk{}, damagedAt(start, "a frame is longer than 1 GiB")
	}
	if err := f.fill(size + crc32.Size); err != nil {
		return chunk.Chunk{}, err
	}
	frame, sum := f.frame.Bytes()[:headSize+size], f.frame.Bytes()[headSize+size:]
	if crc32.Checksum(frame, castagnoli) != binary.BigEndian.Uint32(sum) {
		return chunk.Chunk{}, damagedAt(start, "a checksum is wrong")
	}
	c, text := chunk.Chunk{Kind: chunk.Kind(frame[0])}, string(frame)
	for at := headSize; at < len(frame); {
		n, width := binary.Uvarint(frame[at:])
		if at += width; width <= 0 || n > uint64(len(frame)-at) || len(c.Items) == maxFrameItems {
			return chunk.Chunk{}, damagedAt(start, "a frame is malformed")
		}
		c.Items = append(c.Items, text[at:at+int(n)])
		at += int(n)
	}
	return c, nil
}

func bodySize(head []byte) int64 { return int64(binary.BigEndian.Uint32(head[1:])) }

// fill grows the frame only as bytes arrive, so a wrong length allocates nothing.
func (f *frames) fill(n int64) error {
	got, err := io.CopyN(&f.frame, f.in, n)
	if f.offset += got; errors.Is(err, io.EOF) {
		return damage(fmt.Sprintf("the backup is cut short at byte %d", f.offset))
	}
	return err
}

// atEnd reports whether no byte is left.
func (f *frames) atEnd() (bool, error) {
	_, err := f.in.Peek(1)
	if errors.Is(err, io.EOF) {
		return true, nil
	}
	return false, err
}
