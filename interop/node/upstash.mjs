// Usage: upstash.mjs URL TOKEN [CHECK]. Runs Upstash's clients against a server with no keys, and fails on a wrong result.
import assert from "node:assert/strict";

import { IpDenyList, MultiRegionRatelimit, Ratelimit } from "@upstash/ratelimit";
import { Redis } from "@upstash/redis";

const [url, token, only] = process.argv.slice(2);
const connect = (options) => new Redis({ url, token, ...options });

// The library downloads its list of bad addresses. It gets this one, and nothing leaves the machine.
const listed = Array.from({ length: 5000 }, (_, i) => `198.18.${i >> 8}.${i & 255}`);
const realFetch = globalThis.fetch;
let requests = 0;
globalThis.fetch = async (target, options) => {
  if (!String(target).startsWith(url)) return new Response(listed.join("\n"));
  requests++;
  return realFetch(target, options);
};
// The library only warns if it cannot record analytics.
console.warn = (...words) => assert.fail(words.join(" "));

// No window of this length ends during the test. With no timeout, no call is admitted for being slow.
const window = "5200 w";
const limiterOf = (options) => new Ratelimit({ redis: connect(), timeout: 0, ephemeralCache: false, ...options });

async function admitted(limiter, id, attempts) {
  const results = await Promise.all(Array.from({ length: attempts }, () => limiter.limit(id)));
  await Promise.all(results.map((r) => r.pending));
  return results.filter((r) => r.success).length;
}

const checks = {
  async "fetch gets a decision"() {
    const response = await fetch(url, {
      method: "POST",
      headers: { Authorization: `Bearer ${token}` },
      body: JSON.stringify(["RL.SLIDING", "fetch", 5, "1m"]),
    });
    assert.deepEqual((await response.json()).result.slice(0, 4), [1, 5, 4, 0]);
  },

  async "values, pipelines and transactions"() {
    for (const responseEncoding of [false, "base64"]) {
      for (const enableAutoPipelining of [false, true]) {
        const redis = connect({ responseEncoding, enableAutoPipelining });
        for (const value of ["OK", "", 'é\n"😀', 1.5, 1e21, true, { a: [1, null] }]) {
          assert.equal(await redis.set("k", value), "OK");
          assert.deepEqual(await redis.get("k"), value);
          assert.deepEqual(await redis.mget("k", "none"), [value, null]);
        }
        await assert.rejects(redis.incr("k"), /not an integer/);
        await redis.hset("h", { a: 1, b: "two" });
        assert.deepEqual(await redis.hgetall("h"), { a: 1, b: "two" });
        assert.deepEqual(await redis.eval("return {{ok='OK'}, {'a', {2}}}", [], []), ["OK", ["a", [2]]]);
        assert.deepEqual(await redis.pipeline().set("n", 1).incr("n").ping().exec(), ["OK", 2, "PONG"]);
        assert.deepEqual(await redis.multi().set("n", 1).incr("n").get("n").exec(), ["OK", 2, 2]);
        await assert.rejects(redis.multi().incr("n").mget().exec(), /EXECABORT.*wrong number/);
        assert.equal(await redis.get("n"), 2);
        assert.equal(await redis.clientSetinfo("LIB-NAME", "mine"), "OK");
        assert.deepEqual((await redis.exec(["RL.FIXED", "exec", 5, "1m", "PEEK"])).slice(0, 2), [1, 5]);
      }
    }
  },

  async "auto-pipelining keeps callers apart"() {
    const redis = connect();
    const before = requests;
    const results = await Promise.allSettled([redis.incr("auto"), redis.incrby("auto", NaN), redis.incr("auto")]);
    assert.deepEqual(results.map((r) => r.value ?? r.status), [1, "rejected", 2]);
    assert.equal(requests - before, 1);
  },

  async "each algorithm admits its limit, and resets"() {
    for (const [prefix, algorithm] of Object.entries({
      fixed: Ratelimit.fixedWindow(150, window),
      sliding: Ratelimit.slidingWindow(150, window),
      bucket: Ratelimit.tokenBucket(1, "1 h", 150),
    })) {
      const limiter = limiterOf({ prefix, limiter: algorithm });
      const remaining = async (id) => (await limiter.getRemaining(id)).remaining;
      assert.equal(await admitted(limiter, "a*[b]", 400), 150, prefix);
      assert.equal((await limiter.limit("ab", { rate: 10 })).remaining, 140, prefix);
      assert.equal(await remaining("a*[b]"), 0, prefix);
      await limiter.resetUsedTokens("a*[b]");
      assert.deepEqual([await remaining("a*[b]"), await remaining("ab")], [150, 140], prefix);
    }
  },

  async "the cached window"() {
    const cached = () => limiterOf({ prefix: "cached", limiter: Ratelimit.cachedFixedWindow(5, window), ephemeralCache: new Map() });
    const limiter = cached();
    assert.equal((await admitted(limiter, "ada", 1)) + (await admitted(limiter, "ada", 9)), 5);
    assert.equal((await cached().getRemaining("ada")).remaining, 0);
  },

  async "the windows for several regions"() {
    for (const name of ["fixedWindow", "slidingWindow"]) {
      const limiter = new MultiRegionRatelimit({ redis: [connect()], prefix: name, timeout: 0, limiter: MultiRegionRatelimit[name](20, window) });
      assert.equal(await admitted(limiter, "ada", 50), 20, name);
      assert.equal((await limiter.getRemaining("ada")).remaining, 0, name);
    }
  },

  async "dynamic limits"() {
    const limiter = limiterOf({ prefix: "dynamic", limiter: Ratelimit.slidingWindow(5, window), dynamicLimits: true });
    await limiter.setDynamicLimit({ limit: 8 });
    assert.deepEqual(await limiter.getDynamicLimit(), { dynamicLimit: 8 });
    assert.equal(await admitted(limiter, "ada", 20), 8);
    await limiter.setDynamicLimit({ limit: false });
    assert.equal(await admitted(limiter, "bob", 20), 5);
  },

  async "a hash tag in the prefix"() {
    const options = { prefix: "{api}", analytics: true, dynamicLimits: true, enableProtection: true };
    const limiter = limiterOf({ ...options, limiter: Ratelimit.slidingWindow(5, window) });
    assert.equal(await admitted(limiter, "ada", 20), 5);
    assert.deepEqual(await limiter.analytics.getUsage(), { ada: { success: 5, blocked: 15 } });
  },

  async analytics() {
    const limiter = limiterOf({ prefix: "counted", limiter: Ratelimit.fixedWindow(3, window), analytics: true });
    assert.equal(await admitted(limiter, "ada", 10), 3);
    assert.deepEqual(await limiter.analytics.getUsage(), { ada: { success: 3, blocked: 7 } });
    const most = await limiter.analytics.getMostAllowedBlocked(24);
    assert.deepEqual([most.allowed, most.ratelimited], [[{ identifier: "ada", count: 3 }], [{ identifier: "ada", count: 7 }]]);
    const hours = await limiter.analytics.getUsageOverTime(2, "identifier");
    assert.equal(hours.reduce((sum, hour) => sum + (hour.identifier?.ada ?? 0), 0), 10);
  },

  async "the deny list"() {
    const redis = connect();
    const limiter = limiterOf({ prefix: "guarded", limiter: Ratelimit.fixedWindow(5, window), enableProtection: true });
    const reason = async (id, ip) => (await limiter.limit(id, { ip })).reason;
    await redis.sadd("guarded:denyList:all", "mallory");
    assert.equal(await admitted(limiter, "first", 1), 1); // this stores the list of addresses
    assert.deepEqual([await reason("mallory"), await reason("bob", listed[4000]), await reason("bob", "192.0.2.1")], ["denyList", "denyList", undefined]);
    await IpDenyList.disableIpDenyList(redis, "guarded");
    assert.deepEqual(await redis.smembers("guarded:denyList:all"), ["mallory"]);
  },
};

for (const name of only ? [only] : Object.keys(checks)) {
  console.log(name);
  await checks[name]();
}
console.log("all passed");
