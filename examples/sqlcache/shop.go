package main

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"strconv"
	"strings"
	"sync/atomic"

	_ "modernc.org/sqlite"

	"github.com/heatsink/heatsink/cacheaside"
)

// Item is a row of the table.
type Item struct {
	ID    int
	Name  string
	Cents int
}

// shop is the database. An item's key is the prefix and its id.
type shop struct {
	*sql.DB
	prefix  string
	selects atomic.Int64
}

func openShop(ctx context.Context, path, prefix string, items int) (*shop, error) {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return nil, err
	}
	_, err = db.ExecContext(ctx, `
		CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT NOT NULL, cents INTEGER NOT NULL);
		WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < ?)
		INSERT INTO items SELECT id, 'item ' || id, 100 * id FROM ids`, items)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &shop{DB: db, prefix: prefix}, nil
}

func (s *shop) key(id int) string { return s.prefix + strconv.Itoa(id) }

func (s *shop) id(key string) string { return strings.TrimPrefix(key, s.prefix) }

func (s *shop) load(ctx context.Context, key string) (item Item, err error) {
	s.selects.Add(1)
	err = s.QueryRowContext(ctx, `SELECT id, name, cents FROM items WHERE id = ?`, s.id(key)).Scan(&item.ID, &item.Name, &item.Cents)
	if errors.Is(err, sql.ErrNoRows) {
		err = cacheaside.ErrNotFound
	}
	return item, err
}

func (s *shop) loadMany(ctx context.Context, keys []string) (map[string]Item, error) {
	s.selects.Add(1)
	ids := make([]any, len(keys))
	for i, key := range keys {
		ids[i] = s.id(key)
	}
	found := map[string]Item{}
	for item, err := range s.query(ctx, `WHERE id IN (?`+strings.Repeat(",?", len(ids)-1)+`)`, ids...) {
		if err != nil {
			return nil, err
		}
		found[s.key(item.ID)] = item
	}
	return found, nil
}

// keys reads the table only when it is ranged over, as BuildFilter requires.
func (s *shop) keys(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		s.query(ctx, "")(func(item Item, err error) bool { return yield(s.key(item.ID), err) })
	}
}

func (s *shop) query(ctx context.Context, where string, args ...any) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		rows, err := s.QueryContext(ctx, `SELECT id, name, cents FROM items `+where, args...)
		if err != nil {
			yield(Item{}, err)
			return
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			var item Item
			if err := rows.Scan(&item.ID, &item.Name, &item.Cents); !yield(item, err) {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(Item{}, err)
		}
	}
}

func (s *shop) reprice(ctx context.Context, id, cents int) (item Item, err error) {
	err = s.QueryRowContext(ctx, `UPDATE items SET cents = ? WHERE id = ? RETURNING id, name, cents`, cents, id).Scan(&item.ID, &item.Name, &item.Cents)
	return item, err
}

func (s *shop) insert(ctx context.Context, item Item) error {
	_, err := s.ExecContext(ctx, `INSERT INTO items VALUES (?, ?, ?)`, item.ID, item.Name, item.Cents)
	return err
}
