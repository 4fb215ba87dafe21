package chunk

import (
	"fmt"
	"strconv"

	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/wire"
)

func (r *reader) stream() error {
	if err := r.entries(); err != nil {
		return err
	}
	info, err := r.conn.Do("XINFO", "STREAM", r.key)
	if err != nil {
		return err
	}
	state := []string{info.Field("last-generated-id").Text}
	if added := info.Field("entries-added"); !added.Null() {
		state = append(state, itoa(added.Int), info.Field("max-deleted-entry-id").Text)
	}
	if err := r.emit(Chunk{StreamState, state}); err != nil {
		return err
	}
	groups, err := r.conn.Do("XINFO", "GROUPS", r.key)
	for i := 0; err == nil && i < len(groups.Items); i++ {
		err = r.group(groups.Items[i])
	}
	return err
}

func (r *reader) entries() error {
	for from := "-"; r.seen < r.header.Length; {
		page, err := r.fetch("XRANGE", r.key, from, "+", "COUNT", r.count())
		if err != nil {
			return err
		}
		if len(page.Items) == 0 {
			return deployment.ErrChanged
		}
		var items []string
		for _, entry := range page.Items {
			id, fields := entry.At(0).Text, entry.At(1).Texts()
			items = append(append(items, id, strconv.Itoa(len(fields))), fields...)
			from = "(" + id
		}
		r.seen += int64(len(page.Items))
		if err := r.emit(Chunk{Elements, items}); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) group(info wire.Reply) error {
	name := info.Field("name").Text
	items := []string{name, info.Field("last-delivered-id").Text}
	if read := info.Field("entries-read"); !read.Null() {
		items = append(items, itoa(read.Int))
	}
	if err := r.emit(Chunk{Group, items}); err != nil {
		return err
	}
	consumers, err := r.conn.Paced(r.ctx, "XINFO", "CONSUMERS", r.key, name)
	for rest := consumers.Items; err == nil && len(rest) > 0; {
		items := []string{name}
		for ; len(rest) > 0 && len(items) <= maxElements; rest = rest[1:] {
			items = append(items, rest[0].Field("name").Text)
		}
		err = r.emit(Chunk{Consumers, items})
	}
	if err != nil {
		return err
	}
	return r.pending(name, info.Field("pending").Int)
}

func (r *reader) pending(group string, left int64) error {
	for from := "-"; left > 0; {
		page, err := r.conn.Paced(r.ctx, "XPENDING", r.key, group, from, "+", "200")
		if err != nil {
			return err
		}
		if len(page.Items) == 0 {
			return deployment.ErrChanged
		}
		now, items := r.conn.Now().UnixMilli(), []string{group}
		for _, entry := range page.Items {
			id := entry.At(0).Text
			items = append(items, id, entry.At(1).Text, itoa(now-entry.At(2).Int), itoa(entry.At(3).Int))
			r.conn.Queue("XRANGE", r.key, id, id)
			from = "(" + id
		}
		left -= int64(len(page.Items))
		found, err := r.conn.Batch(r.ctx)
		if err != nil {
			return err
		}
		for _, entry := range found {
			// XCLAIM, which brings a pending entry back, passes over such a one.
			if len(entry.Items) == 0 {
				return fmt.Errorf("%w: a consumer group has pending entries that are no longer in the stream", ErrNotWhole)
			}
		}
		if err := r.emit(Chunk{Pending, items}); err != nil {
			return err
		}
	}
	return nil
}
