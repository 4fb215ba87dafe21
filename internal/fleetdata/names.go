// Package fleetdata is what the processes of a fleet and hotkeyscan keep in Redis:
// the names of the keys, and the formats of published rules and of receipts.
package fleetdata

import (
	"fmt"
	"regexp"

	"github.com/heatsink/heatsink/internal/check"
)

// tags are hash tags whose slots lie one in each sixteenth of a cluster's range,
// in order, so that the partitions spread over its shards.
var tags = [...]string{"18", "3", "61", "58", "19", "2", "60", "59", "102", "1", "63", "49", "103", "0", "62", "48"}

// Partitions is how many keys there are of each role.
const Partitions = len(tags)

// The roles of the keys that processes write.
const (
	Levels    = "levels"
	Announced = "announced"
	List      = "list"
	Receipts  = "receipts"
)

// Key names a key that processes write. Its "1" is the version of the format.
func Key(fleet string, partition int, role string) string {
	return fmt.Sprintf("heatsink:fleet1:%s:{%s}:%s", fleet, tags[partition], role)
}

// BulletinKey names one of the identical copies of a Bulletin. It has a prefix of
// its own, so that an ACL can keep processes from writing it.
func BulletinKey(fleet string, partition int) string {
	return fmt.Sprintf("heatsink:rules:%s:{%s}", fleet, tags[partition])
}

var fleetName = regexp.MustCompile(`^[\w.-]{1,64}$`)

// CheckName returns an error that names the field, unless name can be a fleet's.
func CheckName(field, name string) error {
	return check.That(fleetName.MatchString(name), "%s must be 1 to 64 letters, digits, dots, dashes and underscores", field)
}
