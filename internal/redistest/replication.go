package redistest

import (
	"testing"

	"github.com/redis/go-redis/v9"
)

// AwaitCaughtUp waits until the replica has all that the primary has now.
func AwaitCaughtUp(tb testing.TB, primary, replica *redis.Client) {
	tb.Helper()
	replication := func(rdb *redis.Client, field string) string {
		return rdb.InfoMap(tb.Context(), "replication").Item("Replication", field)
	}
	Await(tb, "the replica has caught up", func() bool {
		return replication(replica, "master_link_status") == "up" &&
			replication(replica, "master_replid") == replication(primary, "master_replid") &&
			replication(replica, "master_repl_offset") == replication(primary, "master_repl_offset")
	})
}
