package backup

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"

	"github.com/heatsink/heatsink/bigkey/internal/chunk"
)

const (
	// searchWindow is the longest 'K' frame that a search finds.
	searchWindow = 64 << 10
	nowhere      = math.MaxInt64
)

// recover moves past the damaged frame at start, and reports whether it could.
// It goes on at the earlier of two places: where that frame claimed to end, if
// a sound frame is there, and the start of the file's sound tail.
func (r *Reader) recover(start int64) (bool, error) {
	resume := r.offset
	c, err := r.next()
	if isDamage(err) {
		resume = nowhere
	} else if err != nil {
		return false, err
	}
	if r.file == nil {
		r.ahead = &c
		return resume != nowhere, nil
	}
	if r.tail <= start {
		if r.tail, err = r.findTail(start + 1); err != nil {
			return false, err
		}
	}
	if resume = min(resume, r.tail); resume == nowhere {
		return false, nil
	}
	return true, r.seek(resume)
}

// findTail returns the offset of the first key from which the file is sound to
// its very end. Less will not do: a value may itself hold a backup, whose keys
// must not be taken for this one's.
func (r *Reader) findTail(from int64) (int64, error) {
	if err := r.seek(from); err != nil {
		return 0, err
	}
	for {
		if found, err := r.skipToKey(); !found {
			return nowhere, err
		}
		tail := r.offset
		last, err := r.skipIntact()
		if err != nil || last == nowhere {
			return tail, err
		}
		if err := r.seek(last + 1); err != nil {
			return 0, err
		}
	}
}

// skipToKey moves to the next bytes that make a 'K' frame.
func (r *Reader) skipToKey() (found bool, err error) {
	for ; ; r.offset++ {
		head, err := r.in.Peek(headSize)
		if errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		if size := headSize + bodySize(head); chunk.Kind(head[0]) == beginKey && size+crc32.Size <= searchWindow {
			// A failure to read shows again at the next Peek.
			frame, err := r.in.Peek(int(size + crc32.Size))
			if err == nil && crc32.Checksum(frame[:size], castagnoli) == binary.BigEndian.Uint32(frame[size:]) {
				return true, nil
			}
		}
		_, _ = r.in.Discard(1)
	}
}

// skipIntact returns the offset of the first frame that is damaged or a false end, or nowhere.
func (r *Reader) skipIntact() (int64, error) {
	for {
		start := r.offset
		switch c, err := r.next(); {
		case isDamage(err):
			return start, nil
		case err != nil:
			return 0, err
		case c.Kind == endFile:
			if end, err := r.atEnd(); !end {
				return start, err
			}
			return nowhere, nil
		}
	}
}

func (r *Reader) seek(offset int64) error {
	_, err := r.file.Seek(r.base+offset, io.SeekStart)
	r.in.Reset(r.file)
	r.offset = offset
	return err
}

func isDamage(err error) bool { return errors.As(err, new(damage)) }
