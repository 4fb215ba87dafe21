// Package hotkey is a go-redis hook that finds hot keys and takes their load
// off Redis.
//
// Make a [Hook] with [New], and add it to the same client before the
// client is used. With the zero [Config], concurrent commands on a hot
// key travel in batches, and every reply is one that plain go-redis could have
// given. A [Rule] with MaxStale also answers them from memory.
//
// Your own writes are always visible at once, others' within MaxStale, and no
// key outlives its TTL. Transactions, dedicated connections and reads under
// [Fresh] always see the server.
package hotkey
