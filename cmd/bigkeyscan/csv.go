package main

import (
	"encoding/base64"
	"encoding/csv"
	"io"
	"strconv"

	"github.com/heatsink/heatsink/bigkey"
	"github.com/heatsink/heatsink/internal/keyname"
)

func writeCSV(w io.Writer, r *bigkey.Report) error {
	rows := [][]string{{"key", "key_base64", "db", "node", "type", "bytes", "accuracy", "elements", "ttl_seconds", "idle_seconds", "accepted"}}
	number := func(n *int64) string {
		return optional(n, func(n int64) string { return strconv.FormatInt(n, 10) }, "")
	}
	for _, k := range r.Keys {
		text, exact := keyname.Cell(k.Name), ""
		if text != k.Name {
			exact = base64.StdEncoding.EncodeToString([]byte(k.Name))
		}
		rows = append(rows, []string{
			text, keyname.Cell(exact), strconv.Itoa(k.DB), keyname.Cell(k.Node), keyname.Cell(k.Type), number(k.Bytes), string(k.Accuracy),
			number(k.Elements), number(k.TTLSeconds), number(k.IdleSeconds), strconv.FormatBool(k.Accepted),
		})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
