package command

import "strings"

// specs lists the commands of Redis 6.2 to 8, of Valkey, and the common ones of
// the JSON and Bloom modules. A test holds it against the server's own table.
var specs = func() map[string]*Spec {
	all := map[string]*Spec{}
	add := func(flags Flags, keys locator, names string) {
		for name := range strings.FieldsSeq(names) {
			all[name] = &Spec{Name: name, Flags: flags, locate: keys}
		}
	}
	first := fixed(1, 1)

	add(Repeatable, first, `get getrange substr strlen getbit bitcount bitpos type
		hget hmget hgetall hkeys hvals hlen hexists hstrlen
		lindex llen lrange lpos scard sismember smismember smembers
		zcard zcount zlexcount zrange zrangebylex zrangebyscore zrank zscore zmscore
		zrevrange zrevrangebylex zrevrangebyscore zrevrank`)
	add(Repeatable, rest(1, 1, 0), `mget exists sdiff sinter sunion`)
	add(Repeatable, counted(1), `sintercard sdiffcard sunioncard zdiff zinter zunion zintercard`)
	add(Repeatable, fixed(1, 2), `lcs`)

	add(0, first, `ttl pttl expiretime pexpiretime dump digest sort_ro bitfield_ro
		hscan sscan zscan hrandfield srandmember zrandmember httl hpttl hexpiretime hpexpiretime
		geodist geohash geopos geosearch georadius_ro georadiusbymember_ro
		xlen xrange xrevrange xpending
		vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vsim
		arcount arget argetrange argrep arinfo arlastitems arlen armget arnext arop arscan
		json.get json.type json.strlen json.arrlen json.arrindex json.objkeys json.objlen
		bf.exists bf.mexists bf.card cf.exists cf.mexists cf.count`)
	add(0, rest(1, 1, 0), `touch pfcount`)
	add(0, rest(1, 1, 1), `json.mget`)
	add(0, fixed(2, 1), `object xinfo`)
	add(0, memoryKey, `memory`)
	add(0, stralgoKeys, `stralgo`)
	add(Script|Fence, counted(2), `eval_ro evalsha_ro fcall_ro`)
	add(Fence, streams(1), `xread`)
	add(Stateful|Fence, rest(1, 1, 0), `watch`)

	add(Write|Delete, first, `getdel delex delifeq hdel hgetdel lpop rpop lrem ltrim srem spop zrem zremrangebylex
		zremrangebyrank zremrangebyscore zpopmin zpopmax xdel xdelex xtrim xackdel vrem ardel
		ardelrange json.del json.forget json.arrpop json.arrtrim cf.del`)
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
		bf.add bf.madd bf.insert bf.reserve cf.add cf.addnx cf.insert cf.reserve`)
	add(Write, rest(1, 1, 0), `sdiffstore sinterstore sunionstore pfmerge`)
	add(Write, rest(1, 2, 0), `mset msetnx`)
	add(Write, rest(1, 3, 0), `json.mset`)
	add(Write, rest(2, 1, 0), `bitop`)
	add(Write, fixed(1, 2), `rename renamenx copy rpoplpush lmove smove zrangestore geosearchstore`)
	add(Write, fixed(2, 1), `xgroup pfdebug`)
	add(Write|Delete, counted(1), `lmpop zmpop`)
	add(Write, countedPairs, `msetex`)
	add(Write, storeCounted, `zdiffstore zinterstore zunionstore`)
	add(Write, storeOption(2), `sort`)
	add(Write, storeOption(5), `georadiusbymember`)
	add(Write, storeOption(6), `georadius`)
	add(Write, migrateKeys, `migrate`)
	add(Write|Script|Fence, counted(2), `eval evalsha fcall`)
	add(Write|Delete|Fence, counted(2), `blmpop bzmpop`)
	add(Write|Delete|Fence, rest(1, 1, 1), `blpop brpop bzpopmin bzpopmax`)
	add(Write|Fence, fixed(1, 2), `brpoplpush blmove`)
	add(Write|Fence, streams(4), `xreadgroup`)

	add(Flush|Fence, noKeys, `flushdb flushall swapdb`)
	add(Stateful|Fence, noKeys, `multi exec discard select reset`)
	add(Fence, noKeys, `auth hello quit client unwatch wait waitaof readonly readwrite asking
		acl config cluster module monitor shutdown failover replicaof slaveof replconf sync psync`)
	add(0, noKeys, `ping echo time info role command dbsize keys scan randomkey script function
		publish spublish pubsub subscribe ssubscribe psubscribe unsubscribe sunsubscribe punsubscribe
		save bgsave bgrewriteaof lastsave slowlog commandlog latency lolwut hotkeys pfselftest clusterscan`)
	return all
}()
