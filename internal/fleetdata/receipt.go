package fleetdata

import (
	"fmt"
	"time"
)

const (
	// ReceiptInterval is how often a process repeats its Receipt.
	ReceiptInterval = 10 * time.Second
	// ReceiptLife is how long a process counts as running after one.
	ReceiptLife = 25 * time.Second
	// MaxReceipts bounds those of a partition.
	MaxReceipts = 16_384
)

// Outcome is what a process has made of a Bulletin.
type Outcome string

// Partly means that some rule or pin does not fit the process.
const (
	Taken   Outcome = "taken"
	Partly  Outcome = "partly"
	Refused Outcome = "refused"
)

// Receipt is a process's word on the latest Bulletin that it has seen.
type Receipt struct {
	Process string // random
	Number  int    // of a process's receipts, the highest counts
	Serial  int64  // 0 while nothing is published
	Outcome Outcome
	// RingShards is how many shards of its Ring the process reads bulletins from,
	// each of which gets the receipt. It is 0 for other clients.
	RingShards int
}

const receiptFormat = "%s %d %d %s %d"

// String returns the receipt as it is stored.
func (r Receipt) String() string {
	return fmt.Sprintf(receiptFormat, r.Process, r.Number, r.Serial, r.Outcome, r.RingShards)
}

// ParseReceipt is the reverse of String. Later releases may add fields at the end.
func ParseReceipt(text string) (r Receipt, ok bool) {
	_, err := fmt.Sscanf(text, receiptFormat, &r.Process, &r.Number, &r.Serial, &r.Outcome, &r.RingShards)
	return r, err == nil
}
