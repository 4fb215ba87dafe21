// Package cacheaside is a read-through cache on go-redis that keeps a database
// alive when a hot key expires, when keys never existed, and when Redis is down.
//
// All processes together make one load for a key, and a load that an Invalidate
// overtook is never stored. A hit is an ordinary GET, so a client with the hotkey
// hook serves it from memory as its rules allow.
package cacheaside
