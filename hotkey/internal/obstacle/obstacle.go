// Package obstacle names the reasons why a read of a hot key goes to Redis, or a
// command on one travels in no batch.
package obstacle

// Obstacle is such a reason.
type Obstacle uint8

// The obstacles, which String explains.
const (
	None Obstacle = iota
	NoRule
	Fresh
	NotRepeatable
	SeveralKeys
	Pipelined
	DerivedClient
	TooManyReads
	WrittenOften
	NoRoom
	TooSlow
	NoPrimary
	ReadRarely
	FillFailed
	NotSingle
	NoOffset
	NoFollowers
	FollowersFail
	FollowersLag
	FollowersRefuse
	LongPipeline
	Unbatchable
)

// String returns a sentence about the key, for the live page.
func (o Obstacle) String() string {
	return [...]string{
		None:            "It has only just turned hot, or it changes often.",
		NoRule:          "No rule lets it be answered from memory.",
		Fresh:           "Its reads are made under Fresh, so memory must not answer them.",
		NotRepeatable:   "It is read by a command whose reply cannot be reused, or with an argument over 1 KiB.",
		SeveralKeys:     "It is read together with other keys, by a command that memory cannot answer.",
		Pipelined:       "It is read in pipelines, after a write to it, a script or a blocking command.",
		DerivedClient:   "It is used in transactions or through Conn, WithTimeout or an autopipeline, which go to the server as they are.",
		TooManyReads:    "It is read with more different arguments than there is room for: raise CacheBytes.",
		WrittenOften:    "This process writes it too often for caching to pay.",
		NoRoom:          "The local cache has no room for it: raise CacheBytes.",
		TooSlow:         "Its entries die before they arrive: MaxStale or its TTL is shorter than a fetch.",
		NoPrimary:       "The client reaches only a replica.",
		ReadRarely:      "Each of its reads comes less often than once in MaxStale.",
		FillFailed:      "Fetching it with its TTL fails: check the server, and that the ACL allows PTTL.",
		NotSingle:       "It is read in pipelines or by MGET, which under skip_local go to the key itself.",
		NoOffset:        "Its primary does not tell its replication offset: check that the ACL allows INFO, and that no proxy is in between.",
		NoFollowers:     "Its primary has no follower online.",
		FollowersFail:   "Its primary's followers are slow, cannot be reached at the addresses that they announce, or refuse the login or INFO: see the log.",
		FollowersLag:    "Its primary's followers are too far behind, resyncing, or open to writes.",
		FollowersRefuse: "Followers refuse its reads: they take SORT, BITFIELD and GEORADIUS only in the _RO forms, and the ACL must allow PTTL, and READONLY in a cluster.",
		LongPipeline:    "Its commands come in long pipelines, which are as good as batches already.",
		Unbatchable:     "Its commands block or must go alone, or share a pipeline with such a command.",
	}[o]
}
