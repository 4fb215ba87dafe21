package command

import "strings"

// specs lists the commands of Redis 6.2 to 8 with its modules, and of Valkey.
// Tests hold it against the server's own table and against that of go-redis.
var specs = func() map[string]*Spec {
	all := map[string]*Spec{}
	add := func(flags Flags, keys locator, names string) {
		for name := range strings.FieldsSeq(names) {
			all[name] = &Spec{Name: name, Flags: flags, locate: keys}
		}
	}
	// when gives commands other flags for some arguments.
	when := func(holds condition, flags Flags, names string) {
		for name := range strings.FieldsSeq(names) {
			usual, other := all[name], *all[name]
			usual.refine = func(args []any) *Spec {
				if holds(args) {
					return &other
				}
				return usual
			}
			other.Flags, other.refine = flags, usual.refine
			if other.Is(Flush) {
				other.locate = noKeys
			}
		}
	}
	first := fixed(1, 1)

	add(Repeatable, first, `get getrange substr strlen getbit bitcount bitpos type
		hget hmget hgetall hkeys hvals hlen hexists hstrlen
		lindex llen lrange lpos scard sismember smismember smembers
		zcard zcount zlexcount zrange zrangebylex zrangebyscore zrank zscore zmscore
		zrevrange zrevrangebylex zrevrangebyscore zrevrank
		digest bitfield_ro bitrangeintarray sort_ro xlen xrange xrevrange
		expiretime pexpiretime hexpiretime hpexpiretime sexpiretime spexpiretime
		geodist geohash geopos geosearch georadius_ro georadiusbymember_ro
		vcard vdim vemb vgetattr vinfo vismember vlinks vrange vsim
		arcount arget argetrange argrep arinfo arlastitems arlen armget arnext arop arscan
		json.get json.resp json.type json.strlen json.arrlen json.arrindex json.objkeys json.objlen
		bf.exists bf.mexists bf.card cf.exists cf.mexists cf.count cms.query
		topk.count topk.info topk.list topk.query
		tdigest.byrank tdigest.byrevrank tdigest.cdf tdigest.max tdigest.min tdigest.quantile
		tdigest.rank tdigest.revrank tdigest.trimmed_mean
		ts.get ts.range ts.revrange ft.sugget ft.suglen`)
	// PFCOUNT writes to its key, but only to remember the count.
	add(Repeatable, rest(1, 1, 0), `mget exists sdiff sinter sunion pfcount`)
	add(Repeatable, rest(1, 1, 1), `json.mget`)
	add(Repeatable, counted(1), `sintercard sdiffcard sunioncard zdiff zinter zunion zintercard
		ts.nrange ts.nrevrange`)
	add(Repeatable, fixed(1, 2), `lcs`)
	add(Repeatable, streams(1), `xread`)

	// These depend on the time, on chance, on how the server stores the key, or on
	// consumer groups, whose changes tracking does not report.
	add(0, first, `ttl pttl httl hpttl sttl spttl dump xpending
		hscan sscan zscan hrandfield srandmember zrandmember vrandmember
		bf.debug bf.info bf.scandump cf.debug cf.info cf.scandump cms.info tdigest.info ts.info`)
	add(0, rest(1, 1, 0), `touch`)
	add(0, fixed(2, 1), `object xinfo ft.get`)
	add(0, subcommandKey("usage"), `memory`)
	add(0, subcommandKey("memory"), `json.debug`)
	add(0, subcommandKey("get", "set", "clear"), `bless`)
	add(0, stralgoKeys, `stralgo`)
	add(Script|Fence, counted(2), `eval_ro evalsha_ro fcall_ro`)
	add(Fence, first, `ts.read`)
	add(Stateful|Fence, rest(1, 1, 0), `watch`)

	add(Write|Delete, first, `getdel delex delifeq hdel hgetdel lpop rpop lrem ltrim srem spop zrem zremrangebylex
		zremrangebyrank zremrangebyscore zpopmin zpopmax xdel xdelex xtrim xackdel vrem ardel
		ardelrange json.del json.forget json.arrpop json.arrtrim cf.del
		ts.del ft.sugdel`)
	add(Write|Delete, rest(1, 1, 0), `del unlink`)
	add(Write, first, `set setnx setex psetex setrange setbit append getset getex
		incr incrby incrbyfloat increx decr decrby bitfield
		expire expireat pexpire pexpireat persist move restore restore-asking
		hset hsetnx hsetex hmset hgetex hincrby hincrbyfloat
		hexpire hexpireat hpexpire hpexpireat hpersist
		lpush lpushx rpush rpushx linsert lset sadd
		zadd zincrby
		geoadd pfadd xadd xack xnack xclaim xautoclaim xsetid xcfgset xidmprecord
		vadd vsetattr arinsert armset arring arseek arset
		json.set json.merge json.clear json.toggle json.numincrby json.strappend
		json.arrappend json.arrinsert
		bf.add bf.madd bf.insert bf.reserve cf.add cf.addnx cf.insert cf.reserve
		bf.loadchunk cf.compact cf.insertnx cf.loadchunk cms.incrby cms.initbydim cms.initbyprob
		topk.add topk.incrby topk.reserve tdigest.add tdigest.create tdigest.reset
		ts.add ts.alter ts.create ts.decrby ts.incrby json.nummultby json.numpowby ft.sugadd
		saddex sexpire sexpireat spexpire spexpireat spersist`)
	add(Write, rest(1, 1, 0), `sdiffstore sinterstore sunionstore pfmerge`)
	add(Write, rest(1, 2, 0), `mset msetnx`)
	add(Write, rest(1, 3, 0), `json.mset ts.madd`)
	add(Write, rest(2, 1, 0), `bitop`)
	add(Write, fixed(1, 2), `rename renamenx copy rpoplpush lmove smove zrangestore geosearchstore
		lmovem zmove zmovemember ts.createrule ts.deleterule`)
	add(Write, fixed(2, 1), `xgroup pfdebug ft.add ft.safeadd`)
	add(Write|Delete, fixed(2, 1), `ft.del`)
	add(Write|Delete, counted(1), `lmpop zmpop`)
	add(Write, countedPairs, `msetex`)
	add(Write, storeCounted, `zdiffstore zinterstore zunionstore cms.merge tdigest.merge`)
	add(Write, storeOption(2), `sort`)
	add(Write, storeOption(5), `georadiusbymember`)
	add(Write, storeOption(6), `georadius`)
	add(Write, migrateKeys, `migrate`)
	add(Write|Script|Fence, counted(2), `eval evalsha fcall`)
	add(Write|Delete|Fence, counted(2), `blmpop bzmpop`)
	add(Write|Delete|Fence, rest(1, 1, 1), `blpop brpop bzpopmin bzpopmax`)
	add(Write|Fence, fixed(1, 2), `brpoplpush blmove blmovem bzmove`)
	add(Write|Fence, subcommandKey("set"), `himport`)
	add(Write|Fence, streams(4), `xreadgroup`)

	add(Flush|Fence, noKeys, `flushdb flushall swapdb sflush trimslots ft.drop ft._dropifx`)
	add(Stateful|Fence, noKeys, `multi exec discard select reset`)
	add(Fence, noKeys, `auth hello quit client unwatch wait waitaof readonly readwrite asking
		acl config cluster module monitor shutdown failover replicaof slaveof replconf sync psync`)
	add(0, noKeys, `ping echo time info role command dbsize keys scan randomkey script function
		publish spublish pubsub subscribe ssubscribe psubscribe unsubscribe sunsubscribe punsubscribe
		save bgsave bgrewriteaof lastsave slowlog commandlog latency lolwut hotkeys pfselftest clusterscan backup
		ts.mget ts.mrange ts.mrevrange ts.queryindex ts.querylabels
		ft._list ft.aggregate ft.aliaslist ft.config ft.cursor ft.dictdump ft.explain ft.explaincli ft.hybrid
		ft.info ft.mget ft.profile ft.search ft.spellcheck ft.syndump ft.tagvals`)
	add(Write, noKeys, `ft.create ft.alter ft.dropindex ft.aliasadd ft.aliasdel ft.aliasupdate
		ft.dictadd ft.dictdel ft.synadd ft.synupdate
		ft._createifnx ft._alterifnx ft._dropindexifx ft._aliasaddifnx ft._aliasdelifx`)
	add(unknown.Flags, unknown.locate, `debug`)

	when(blocks, Fence, `xread`)
	when(option(2, "by", "get"), 0, `sort_ro`)                                         // they read other keys
	when(option(2, "latest"), 0, `ts.get ts.range ts.revrange ts.nrange ts.nrevrange`) // so does this
	when(not(option(2, "by", "get", "store")), Repeatable, `sort`)
	when(not(option(5, "store", "storedist")), Repeatable, `georadius georadiusbymember`)
	when(not(option(2, "set", "incrby")), Repeatable, `bitfield`)
	when(subcommand("set", "clear"), Write, `bless`)
	when(subcommand("flushslot", "reset"), Flush|Fence, `cluster`)
	when(subcommand("flushall", "reload", "loadaof", "populate"), Flush|Fence, `debug`)
	when(option(2, "dd"), Flush|Fence, `ft.dropindex ft._dropindexifx`)
	return all
}()
