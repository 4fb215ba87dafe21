package chunk

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/heatsink/heatsink/internal/deployment"
	"github.com/heatsink/heatsink/internal/keyname"
	"github.com/heatsink/heatsink/internal/wire"
)

// The fields of XINFO STREAM FULL that are copied, checked, derived from the
// others, or statistics. Any other may be state that a copy would lose.
var (
	streamFields = strings.Fields(`length entries groups last-generated-id max-deleted-entry-id entries-added
		recorded-first-entry-id radix-tree-keys radix-tree-nodes
		idmp-duration idmp-maxsize pids-tracked iids-tracked iids-added iids-duplicates`)
	groupFields    = strings.Fields("name last-delivered-id entries-read lag pel-count nacked-count pending consumers")
	consumerFields = strings.Fields("name seen-time active-time pel-count pending")
)

var (
	errOverflow = notWhole("one of its counters has overflowed, and no command sets a negative one")
	errReleased = notWhole("a consumer group has entries released by XNACK, and no command shows the order in which they wait")
)

func (r *reader) stream() error {
	info, err := r.conn.Paced(r.ctx, "XINFO", "STREAM", r.key, "FULL", "COUNT", "1")
	if err != nil {
		return err
	}
	if err := checkStream(info); err != nil {
		return err
	}
	if err := r.entries(); err != nil {
		return err
	}
	state := []string{info.Field("last-generated-id").Text}
	if added := info.Field("entries-added"); !added.Null() {
		state = append(state, itoa(added.Int), info.Field("max-deleted-entry-id").Text)
	}
	err = r.emit(Chunk{StreamState, state})
	if duration := info.Field("idmp-duration"); err == nil && !duration.Null() {
		err = r.emit(Chunk{StreamConfig, []string{itoa(duration.Int), itoa(info.Field("idmp-maxsize").Int)}})
	}
	for groups := info.Field("groups").Items; err == nil && len(groups) > 0; groups = groups[1:] {
		err = r.group(groups[0])
	}
	return err
}

// checkStream returns why chunks could not bring back the stream that XINFO STREAM FULL describes.
func checkStream(info wire.Reply) error {
	last, deleted := info.Field("last-generated-id").Text, info.Field("max-deleted-entry-id").Text
	switch {
	case info.Field("iids-tracked").Int > 0:
		return notWhole("it remembers producers' IDMP ids, which no command reads; they expire %d seconds after their XADD",
			info.Field("idmp-duration").Int)
	case idBefore(last, deleted):
		return notWhole("XSETID has put its last id below the deleted id %s, which newer servers refuse to do", keyname.Text(deleted))
	case info.Field("entries-added").Int < 0:
		return errOverflow
	}
	err := onlyFields(info, "it", streamFields)
	for _, group := range info.Field("groups").Items {
		switch {
		case group.Field("nacked-count").Int > 0:
			return errReleased
		case group.Field("entries-read").Int < 0:
			return errOverflow
		}
		err = cmp.Or(err, onlyFields(group, "a consumer group", groupFields))
		for _, consumer := range group.Field("consumers").Items {
			err = cmp.Or(err, onlyFields(consumer, "a consumer", consumerFields))
		}
	}
	return err
}

func onlyFields(info wire.Reply, owner string, known []string) error {
	for pair := range slices.Chunk(info.Items, 2) {
		if !slices.Contains(known, pair[0].Text) {
			return notWhole("the server says that %s has \"%s\", which this bigkeyscan does not know", owner, keyname.Text(pair[0].Text))
		}
	}
	return nil
}

// idBefore compares two stream ids as the server prints them, without leading zeros.
func idBefore(a, b string) bool {
	return slices.CompareFunc(strings.Split(a, "-"), strings.Split(b, "-"), func(x, y string) int {
		return cmp.Or(len(x)-len(y), strings.Compare(x, y))
	}) < 0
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
			if len(entry.Items) != 2 {
				return notWhole("the server says more of an entry than this bigkeyscan knows")
			}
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
	for consumers := range slices.Chunk(info.Field("consumers").Items, maxElements) {
		items := []string{name}
		for _, consumer := range consumers {
			items = append(items, consumer.Field("name").Text)
		}
		if err := r.emit(Chunk{Consumers, items}); err != nil {
			return err
		}
	}
	return r.pending(name, info.Field("pel-count").Int)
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
			switch {
			case len(entry.Items) != 4:
				return notWhole("the server says more of a pending entry than this bigkeyscan knows")
			case entry.At(3).Int < 0:
				return errOverflow
			}
			// XCLAIM takes a negative time for now.
			id, delivered := entry.At(0).Text, max(now-entry.At(2).Int, 0)
			items = append(items, id, entry.At(1).Text, itoa(delivered), itoa(entry.At(3).Int))
			from = "(" + id
		}
		left -= int64(len(page.Items))
		if err := r.stillInStream(page.Items); err != nil {
			return err
		}
		if err := r.emit(Chunk{Pending, items}); err != nil {
			return err
		}
	}
	return nil
}

// stillInStream refuses pending entries that XCLAIM, which brings them back, would pass over.
func (r *reader) stillInStream(pending []wire.Reply) error {
	for _, entry := range pending {
		r.conn.Queue("XRANGE", r.key, entry.At(0).Text, entry.At(0).Text)
	}
	found, err := r.conn.Batch(r.ctx)
	if err := cmp.Or(err, wire.FirstErr(found)); err != nil {
		return err
	}
	if slices.ContainsFunc(found, func(entries wire.Reply) bool { return len(entries.Items) == 0 }) {
		return notWhole("a consumer group has pending entries that are no longer in the stream")
	}
	return nil
}
