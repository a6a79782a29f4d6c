-- One script a line. Each runs on an empty server, with KEYS k1 and k2, and ARGV 10, 1.5 and some bytes.

-- Assignment and scope
local a,b=1,2; a,b=b,a; return {a,b}
local a,b,c=1,2,3; a,b,c=c,a,b; return {a,b,c}
local a,b=0,1; for i=1,10 do a,b=b,a+b end; return a
local t,i={},1; i,t[i]=i+1,20; return {i,t[1],t[2] or 0}
local t={1,2}; t[1],t[2]=t[2],t[1]; return t
local a,b,c=1,2,3; a,b,c=(function() return 7,8 end)(); return {a,b,tostring(c)}
local a,b=1,2; a,b=3; return {a,tostring(b)}
local a=1; a=2,error('evaluated'); return a
local a=1; a,a=2,3; return a
local t={1}; t={t,t[1]}; return t
local a,b=1,false; a=b and a or a+1; return a
local a,b=nil,2; b=a or b; a=b and (a or 5); return {a,b}
local x=5; x=-x; x=not x; return tostring(x)
local s='a'; s=s..s..s; s=#s; return s
local x=1; local function f() x=x+1; return x end; x=f()+f(); return x
local x=1; do local x=x+1; x=x*10 end; return x
local a,b=1,2; local a,b=b,a; return {a,b}
local a,b,c; local d=4; return {tostring(a),tostring(c),d}
local r={}; for i=1,3 do local v; r[i]=tostring(v); v=i end; return r
local redis,math={call=function() return 'mine' end},7; return {redis.call(),math}
local t={}; function t.f(a) return a end; function t:g(a) return self.f(a)+1 end; return t:g(1)
local t={a={b={}}}; function t.a.b.c() return 3 end; return t.a.b.c()
local f; function f(n) return n<2 and 1 or n*f(n-1) end; return f(10)
local t={[tostring]=1,[redis.call]=2}; t[type]=3; return {t[tostring],t[redis.call],t[type]}
return {_G.KEYS[1],_G['ARGV'][1],_VERSION,#KEYS,#ARGV}
KEYS[1]='changed'; ARGV.extra=1; table.remove(ARGV); return {KEYS,ARGV}
return {KEYS,ARGV,tostring(ARGV.extra)}
local tonumber = function(x) return tonumber(x) or 0 end return {tonumber('5'),tonumber('x')}
local f=function() return 1 end local f=function() return f()+1 end local g=(function() return f() end) return g()
local f=function(n) return n==0 or f(n-1) end return f(1)
local function type(n) return n==0 and 'mine' or type(n-1) end return type(3)

-- Loops and closures
local n=0; for i=1,'3' do n=n+i end; return n
local n=0; for i='010','1e1' do n=n+i end; return n
local n=0; for i=ARGV[1],1,-3 do n=n+i end; return n
local r={}; for i=1,2,0.25 do r[#r+1]=tostring(i) end; return r
for i=1,'x' do end
local n=0; for i=1,3 do i=i*2; n=n+i end; return n
local f={}; for i=1,3 do f[i]=function() return i end end; return {f[1](),f[2](),f[3]()}
local f,i={},0; while i<3 do i=i+1; local j=i; f[i]=function() j=j+1; return j end end; return {f[1](),f[1](),f[2](),f[3]()}
local f,i={},0; repeat i=i+1; local j=i; f[i]=function() return j end until j>=3; return {f[1](),f[2](),f[3]()}
local f; for i=1,3 do local j=i; f=function() return j end; if i==2 then break end end; local a,b,c,d,e=9,9,9,9,9; return f()
local f; while true do local j=5; if j then f=function() return j end; break end end; local a,b=8,9; return f()
local f={}; for k,v in ipairs{'a','b'} do f[k]=function() return k..v end end; return f[1]()..f[2]()
local function range(n) local i=0; return function(a,b) i=i+1; if i<=n then return i,a,b end end end; local r={}; for i,a in range(2) do r[i]=tostring(a) end; return r
local n=0; for k,v in next,{5,6,x=7} do n=n+v end; return n
local t={a=1,b=2,c=3}; for k in pairs(t) do t[k]=nil end; return tostring(next(t))
local n=0; for k,v in pairs{[0]=1,[-1]=2,[1.5]=4,8,[2000000]=16} do n=n+v end; return n
local function f(n) if n==0 then return 'done' end return f(n-1) end; return f(100000)
local function f(n) return n==0 and 0 or 1+f(n-1) end; return f(190)
local function f(...) local a,b=...; return select('#',...),a,(select(2,...)),select(-1,...) end; return {f(1,2,3)}
local function f() return 1,2 end; local t={f(),f()}; local u={f(),x=f()}; return {#t,#u,(f()),f()..f()}
return select('#',...)
goto done

-- Numbers and text
return {tonumber('1e-05')*1e5,tonumber('1e3'),tonumber(' 12 '),tonumber('0x1F'),tonumber('010'),tonumber('.5')*2,tonumber('5.')}
local r={}; for i,s in ipairs{'','abc','1e','1_000','0b1','0o7','1 2','--1','0x'} do r[i]=tostring(tonumber(s)) end; return r
return {tonumber('ff',16),tonumber('z',36),tonumber('101',2),tostring(tonumber('2',2)),tostring(tonumber(nil)),tostring(tonumber({})),tonumber('7',10)}
return {'010'+0,'1e2'*1,'0x10'-0,-'010','7'/'2'*2,'2'^'3','010'%3,010,0x10,1e2}
return 'a'+1
return {}+1
return nil..'x'
return 1<'2'
return {tostring(0.1+0.2),''..1e15,1e14 ..'',tostring(2^53),tostring(1/3),tostring(-1e-7),tostring(1e100),tostring(123456789012345),12345678901234 ..''}
return {tostring(1/0),tostring(-1/0),tostring(math.huge),tostring(-math.huge),tostring(math.huge==1/0),tostring(1e999)}
return {5%3,-5%3,5%-3,tostring(5.5%2),tostring(1798761600123%60000),tostring(1%0.1),math.fmod(-5,3),math.mod(5,3)}
return {2^10,10^15,tostring(2^0.5),-2^2,7/2,-7/2}
return {1 .. 2,ARGV[2]*2,ARGV[1]..ARGV[2],tostring('10'==10),tostring('a'<'b'),tostring('Z'<'a'),tostring('a\0b'<'a\0c')}
return {math.floor(-1.5),math.ceil(1.2),math.floor('010'),math.max(1,'5',3),math.min('1e1',20),math.abs(-3),math.sqrt(16),math.pow(2,8),math.log10(1000),math.ldexp(1,4)}
return {tostring(math.exp(1)),tostring(math.log(10)),tostring(math.pi),tostring(select(2,math.modf(-1.25))),math.deg(math.pi),(select(2,math.frexp(8)))}
return math.floor(nil)
return math.max()
local a,b=math.random(3),math.random(5,5); return {a>=1 and a<=3,b,math.random()<1}
return "\65\066\t\\\"\'\a"..[[x\n]]..[==[]]]==]
local n=0 for i=1,3000 do if tonumber(i..'000')==i*1000 and redis.call('echo',i)==i..'' then n=n+1 end end return n

-- The string library
return {string.format('%f','1.5'),string.format('%d','12'),string.format('%d',3.9),string.format('%5.2f|%-6d|%06d|%+d|% d',1.005,12,-12,5,5),string.format('%.0f',1798761600123)}
return {string.format('%s %s',1.5,1e15),string.format('%5s|%-5s|%.2s','é','b','xyz'),string.format('%x %X %o %c %%',255,255,8,65),string.format('%i %u',7,7),string.format('%#x',255)}
return {string.format('%g %g %g %g',0.1,1e20,100000,1234567),string.format('%.17g',0.1),string.format('%.14g',1e15),string.format('%e %E',12345.678,0.5),string.format('%.3g',0.0001234),string.format('%f',1/0)}
return {string.format('%q','a"b\\\n\r\0'),string.format('%010.3f',3.14159),string.format('%.3d',5),string.format('%d',2^53)}
return string.format('%d','x')
return string.format('%s',{})
return string.format('%s')
return string.format('%y',1)
return {('hello'):sub(2,-2),('hello'):sub(-3),('hello'):sub(0),('hello'):sub(4,2),('hello'):sub(-100,100),string.sub(12345.5,'2',1e9)}
return {ARGV[3]:upper(),ARGV[3]:lower(),ARGV[3]:reverse(),ARGV[3]:len(),{ARGV[3]:byte(1,-1)},('aB'):upper(),string.char(0,255,65),('ab'):rep(3),('x'):rep(-1),string.len(1e15)}
return {{('abc'):byte()},{('abc'):byte(10)},{('abc'):byte(-1)}}
return string.char(256)
return {{('a.b'):find('.',1,true)},{('a.b'):find('%.')},{('abc'):find('b',-2)},{('abc'):find('x')},{('abc'):find('',10)},{('key:12'):find('(%a+):(%d+)')},{('abc'):find('^b',2)}}
return {{('12|3.5'):match('^(%d+)|([%d.]+)$')},{('  x '):match('^%s*(.-)%s*$')},{('abc'):match('()b()')},{('f(a(b))c'):match('%b()')},{('THE (q)'):match('%f[%a]%a+')},{('abab'):match('(ab)%1')},{('a]-'):match('[]%-]+')},{('a^'):match('[^%w]')},{('a$b'):match('a$b')},{('ab'):match('a?c?b')}}
local r={}; for k,v in ('a=1, b=2'):gmatch('(%w+)=(%w+)') do r[#r+1]=k..v end; for w in ('a,,b'):gmatch('[^,]*') do r[#r+1]=w end; return r
return {{('hello'):gsub('l','L')},{('hello'):gsub('l','L',1)},{('abc'):gsub('','-')},{('abc'):gsub('%w','%0%0')},{('a b'):gsub('(%w) (%w)','%2 %1 %%')},{('abc'):gsub('%w',{a=1.5,b=false})},{('abc'):gsub('.',function(c) return c=='b' and c:upper()..c end)},{('aaa'):gsub('^a','b')},{('abc'):gsub('b*','x')},{('abc'):gsub('()','%1')}}
local r={}; for _,c in ipairs{'a','c','d','l','p','s','u','w','x','z','A','S'} do local n=0; for i=0,127 do if string.char(i):match('%'..c) then n=n+1 end end; r[#r+1]=n end; return r
return ('a'):find('[a')
return ('a'):find('(a')
return ('a'):gsub('a','%2')

-- Tables and metatables
local t={}; table.insert(t,'b'); table.insert(t,1,'a'); table.insert(t,3,'c'); return {t,table.getn(t),table.maxn(t)}
local t={1,2,3,4}; return {table.remove(t),table.remove(t,1),tostring(table.remove({})or nil),t}
local t={1,2,3}; t[3]=nil; table.remove(t); table.insert(t,9); return {#t,t}
return {table.concat({1,2.5,'x',1e15},','),table.concat({}),table.concat({1,2,3},'-',2,3)}
return table.concat({{}})
local t={3,1,2}; table.sort(t); local u={'b','c','a'}; table.sort(u,function(a,b) return a>b end); return {t,u}
local t={1,'a'}; table.sort(t)
local t={}; for i=1,7000 do t[i]=i end; return {select('#',unpack(t)),redis.call('RPUSH',KEYS[1],unpack(t)),{unpack(t,2,3)}}
local t={}; for i=1,9000 do t[i]=i end; return select('#',unpack(t))
local t={}; t[60000000]=1; t[1798761600]=2; return {t[60000000],t[1798761600],#t}
local m={__add=function(a,b) return 1 end,__concat=function(a,b) return 'c' end,__mod=function() return 2 end,__index=function(t,k) return k end,__call=function(s,x) return x end,__tostring=function() return 's' end,__unm=function() return 3 end,__eq=function() return true end,__lt=function() return true end}; local a,b=setmetatable({},m),setmetatable({},m); return {a+1,'1'+a,'x'..'y'..a,a%2,a.key,a(4),tostring(a),-a,a==b,a<b,rawequal(a,b),tostring(rawget(a,'key'))}
local log={}; local t=setmetatable({},{__newindex=function(t,k,v) log[1]=k; rawset(t,k,v*2) end}); t.x=2; return {log,t.x}
local t={}; t[nil]=1
local t; return t.x
return {0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,unpack({1,2,3})}
return {0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,unpack({1,2,3})}
return {0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,50,unpack({1,2,3})}
return {0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,50,51,52,53,54,55,56,57,58,59,60,61,62,63,64,65,66,67,68,69,70,71,72,73,74,75,76,77,78,79,80,81,82,83,84,85,86,87,88,89,90,91,92,93,94,95,96,97,98,99,unpack({1,2,3})}
return (function(...) return {0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,x=1,y=2,...} end)(7,8)
return {0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,x={0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,y=1},[2]='k',7}
local t=setmetatable({1},{__len=function() return 5 end}) return {#t,#'abc',#{},-#t}
return #5
return #redis.call --[[ __len ]]
local t={1,2,3,x=1,y=2} local n=0 for k in pairs(t) do n=n+1 if k==3 then table.remove(t) end end return n
local t={1,x=1} local n=0 for k in pairs(t) do n=n+1 table.remove(t) end return n
local t={1,2,3,4,x=1} local n=0 for k in pairs(t) do n=n+1 t[k]=nil end return n

-- Errors
error('boom')
error({err='MINE went wrong'})
error({})
return {pcall(error,'x',0)}
return {pcall(error,'x')}
return {pcall(function() error('x') end)}
return {pcall(function() local function f() error('x',2) end; f() end)}
return {select(2,pcall(error,{code=7})).code,pcall(function() return 1,2 end)}
return {pcall(assert,false,'why')}
return {assert(1,2,3)}
return {xpcall(function() error('x',0) end,function(e) return e..'!' end)}
return {xpcall(function() return 1,2 end,error)}
local x=1; local function f() x=x+1 end; pcall(error); f(); pcall(function() f(); error() end); f(); return x
local g; pcall(function() local y=5; g=function() y=y+1; return y end; error() end); local a,b,c=1,2,3; return {g(),g()}
return {pcall(pcall,error,'inner')}
return (pcall(nil))
return {pcall(error,'queue stack overflow')}
return {pcall(error,'registry overflow',0)}
return {(pcall(function() error('stack overflow') end)),(pcall(assert,false,'stack overflow'))}
redis.call('set','k',1) error('stack overflow')

-- The sandbox
return undefined
undefined=1
function undefined() end
redis=nil
KEYS={}
redis.call=nil
string.rep=nil
_G.x=1
rawset(_G,'x',1)
rawset(math,'x',1)
setmetatable(_G,{})
table.insert(redis,1)
getmetatable('').__index={}
setmetatable({},{__newindex=math}).x=1
return io
return require
return dofile
return print
return debug
return {rawget(_G,'KEYS'),rawget(_G,'ARGV')[1],type(rawget(_G,'nope')),type(rawget({},'KEYS'))}
return {type(table.nope),select(2,pcall(function() table.nope() end))}

-- Replies
return {1,2.9,-2.9,'s',true,false,3,nil,4}
return nil
return false
return 1e300
return {ok='fine'}
return {err='MINE bad'}
return {{},{{1}},{ok='a'},{err='E b'},{x=1},type}
return {{double=1.5},{map={a=1}},{set={a=true}}}
return {redis.error_reply('x'),redis.error_reply('-MINE x'),redis.status_reply('a\r\nb'),redis.error_reply(1)}
return {redis.sha1hex(''),redis.sha1hex(12),redis.replicate_commands(),redis.LOG_WARNING,redis.REDIS_VERSION_NUM}
redis.log(redis.LOG_DEBUG,'a',1); redis.set_repl(redis.REPL_ALL); redis.setresp(2)
redis.log(9,'a')
return {{verbatim_string={format='txt',string='a'}},{verbatim_string={format='txt'}},{verbatim_string={string='a'}},{big_number=1}}

-- Commands
return {redis.call('SET',KEYS[1],1),redis.call('SET',KEYS[1],1).ok,redis.call('GET','none')==false,redis.call('TYPE',KEYS[1]).ok,redis.call('PING')}
local r=redis.call('SET','a',1); r.ok='changed'; return r
return redis.call('SET','a',1)
local r={}; for i,n in ipairs{1,1.5,0.1+0.2,1e15,1798761600123456,2^53+2,2^62,2^63,1e21,1e-7,-3,1/3,1798761600.123456,1/0} do r[i]=redis.call('ECHO',n) end; return r
redis.call('ZADD',KEYS[1],1.5,'a',2,'b'); return {redis.call('ZRANGE',KEYS[1],0,-1,'WITHSCORES'),redis.call('ZSCORE',KEYS[1],'a'),redis.call('ZPOPMIN',KEYS[1],1),redis.call('ZRANK',KEYS[1],'x','WITHSCORE')}
redis.call('HSET',KEYS[1],'z',1,'a',2); return {redis.call('HGETALL',KEYS[1]),redis.call('HMGET',KEYS[1],'x','a'),redis.call('HINCRBYFLOAT',KEYS[1],'a',0.1)}
redis.call('SET','undeclared:1',ARGV[3]); return {redis.call('KEYS','un*'),redis.call('MGET','x','undeclared:1'),redis.call('DBSIZE')}
local a,b=redis.call('TIME'),redis.call('TIME'); return {#a,type(a[1]),a[1]==b[1]}
redis.call('SET','a',1); redis.call('SELECT',1); return {redis.call('EXISTS','a'),redis.call('FLUSHALL')}
redis.call('SET','a','9223372036854775806'); redis.call('PEXPIRE','a',9007199254740991); return {redis.call('INCR','a')>0,redis.call('GET','a')}
redis.call('SET','a','x'); return {redis.pcall('INCR','a').err,{pcall(redis.call,'LPUSH','a',1)},redis.pcall('nope').err,redis.pcall('GET').err}
redis.call('SET','a','x'); return redis.call('HGET','a','f')
return redis.call('GET',{})
return redis.call('GET',nil)
return redis.call()
return redis.call('MULTI')
return redis.call('EVAL','return 1',0)
local a=redis.call('set','a',1) local b=redis.call('set','a',1) a.ok='X' return {a,b,a==b,redis.call('set','a',1)}
redis.call('set','a',1) return {redis.call('set','a',1),redis.pcall('set','a',1)}
local redis={call=function(t) t[1]=1 end} local t={} redis.call(t) return t

-- cjson
return {cjson.encode({1,'a',true,{x=1.5},{},cjson.null}),cjson.encode('/"\\\n\1\127'..ARGV[3]),cjson.encode(1798761600123456),cjson.encode(0.1),cjson.encode(nil),cjson.encode({[1]=1,[3]=3}),cjson.encode({[1.5]=1})}
return cjson.encode({[1000]=1})
return cjson.encode(0/0)
return cjson.encode(type)
local t={}; t[1]=t; return cjson.encode(t)
local t=cjson.decode(' {"a":[1,-2.5e1,"x\\u00e9\\ud83d\\ude00\\n\\/",true,false,null],"b":{}} '); return {t.a[1],t.a[2],t.a[3],t.a[4],tostring(t.a[5]),t.a[6]==cjson.null,#t.a,type(t.b),type(cjson.null)}
return {cjson.decode('12'),cjson.decode('" a "'),cjson.decode(cjson.encode(ARGV[3]:sub(2)))}
local r={}; for i,s in ipairs{'','{','[1,]','{"a"}','1 2','"\\x"','"a','tru','"\\ud83d"'} do r[i]=tostring((pcall(cjson.decode,s))) end; return r

-- struct and bit
return {struct.pack('Bc0I',3,'abc',5),struct.pack('>I2i4b',258,-2,-1),struct.pack('<lLhHT',-1,2^40,-2,3,4),struct.pack('dfs',1.5,2.5,'x'),struct.pack('!4bxi',1,2),struct.pack('c2','abc')}
return {{struct.unpack('Bc0I',struct.pack('Bc0I',3,'abc',5))},{struct.unpack('>I2i4b','\1\2\255\255\255\254\255')},{struct.unpack('sd',struct.pack('sd','x',4))},{struct.unpack('B','abc',2)}}
return {struct.size('bhilfd'),struct.size('!bd'),struct.size('c3i3')}
return struct.unpack('i','ab')
return struct.pack('y',1)
return {bit.band(12,10,8),bit.bor(1,2,4),bit.bxor(5,1),bit.bnot(0),bit.lshift(1,31),bit.rshift(-1,28),bit.arshift(-16,2),bit.rol(1,33),bit.ror(1,1),bit.tobit(2^32+5),bit.tobit(1.5),bit.bswap(1),bit.tohex(255),bit.tohex(255,-2),bit.band('010',15)}

-- cmsgpack and os
local o={} for _,e in ipairs{0,5,7,8,15,16,31,32,53,63,64} do for d=-1,1 do local n=2^e+d local s=cmsgpack.pack(n,-n) local a,b=cmsgpack.unpack(s) o[#o+1]={s,a==n,b==-n} end end return o
local s=cmsgpack.pack(1.5,0.1,-1e300,1/0,-1/0,true,false,nil,type,cjson.null) return {s,select('#',cmsgpack.unpack(s)),table.concat({cmsgpack.unpack(s)},' ',1,5)}
local o={} for _,n in ipairs{0,31,32,255,256,65535,65536} do local s=cmsgpack.pack(('x'):rep(n)) o[#o+1]={s:sub(1,6),#cmsgpack.unpack(s)} end return o
local o={} for _,n in ipairs{0,15,16,65535,65536} do local a={} for i=1,n do a[i]=1 end a=cmsgpack.pack(a) o[#o+1]={a:sub(1,5),#a,#cmsgpack.unpack(a)} end return o
local o={} for _,n in ipairs{0,15,16,300} do local m={} for i=1,n do m[-i]=1 end m=cmsgpack.pack(m) o[#o+1]={m:byte(),#m,cmsgpack.unpack(m)[-n] or 0} end return o
local m={} for i=1,65536 do m[-i]=1 end m=cmsgpack.pack(m) return {m:sub(1,5),#m}
return cmsgpack.unpack('\223\0\0\0\1\1\2')
return {cmsgpack.pack({[2]=1},{a={1,{b='c'}}},{1,nil,3},{[1.5]=true},{1,x=2}),cmsgpack.unpack(cmsgpack.pack({1,{'a',{2}}},'b'))}
local a,m={},{} a[1]=a m.m=m return {cmsgpack.pack(a),cmsgpack.pack(m)}
return {{cmsgpack.unpack('')},{cmsgpack.unpack(12)},cmsgpack.unpack('\207\255\255\255\255\255\255\255\255'),cmsgpack.unpack('\147\1\192\3')[3]}
local o={} for _,s in ipairs{'\193','\196\1a','\212\1a','\146\1','\162a','\205\1','\129\1','\129\192\1','\223\255\255\255\255'} do o[#o+1]=tostring((pcall(cmsgpack.unpack,s))) end return o
local s='\1\2\3' return {{cmsgpack.unpack_one(s)},{cmsgpack.unpack_one(s,2)},{cmsgpack.unpack_one(s,3)},{cmsgpack.unpack_limit(s,2)},{cmsgpack.unpack_limit(s,0)},{cmsgpack.unpack_limit(s,0,1)},{cmsgpack.unpack_limit(s,9,1)}}
return cmsgpack.unpack_one('\1',2)
return cmsgpack.unpack_limit('\1',-1)
return cmsgpack.pack()
local t=os.clock() return {type(t),os.clock()>=t,type(os.time),type(os.execute)}

-- KEYS and ARGV as parameters
return {KEYS[1],KEYS[2],tonumber(ARGV[1]),tostring(tonumber(ARGV[2])),tostring(tonumber(ARGV[3])),tostring(ARGV[4]),tostring(tonumber(ARGV[9]))}
return {tostring(ARGV[0]),tostring(ARGV[1.5]),ARGV[0x1],ARGV[1e0],ARGV[01],tostring(ARGV['1']),tostring(ARGV[70000])}
local a=ARGV[1]; ARGV[1]='7'; return {a,ARGV[1],tonumber(ARGV[1])}
local a=tonumber(ARGV[1]); _G.ARGV[1]='7'; return {a,tonumber(ARGV[1])}
local a=KEYS[1]; next{[_G]=1}.KEYS[1]='other'; return {a,KEYS[1]}
local a=ARGV[1]; table.remove(ARGV,1); return {a,ARGV[1]}
local a=ARGV[1]; local ARGV={'mine'}; return {a,ARGV[1]}
local function f(KEYS) return KEYS[1]..ARGV[1] end; return {f{'mine'},KEYS[1]}
local function tonumber() return 'mine' end; return tonumber(ARGV[1])
tonumber(ARGV[1]); return {tonumber(ARGV[1],16),ARGV[1]:len(),#ARGV[1],-ARGV[1],ARGV[1]+ARGV[2]}
local a=ARGV[1]; a=a..'x'; local n=tonumber(ARGV[1]); n=n+1; return {a,n,ARGV[1],tonumber(ARGV[1])}
local a=ARGV[1]; ARGV={}; return a
return {ARGV[1],ARGV[4] or 4,ARGV[5] or 5,ARGV[6] or 6,ARGV[7] or 7,ARGV[8] or 8,ARGV[9] or 9,ARGV[10] or 10,ARGV[11] or 11,ARGV[12] or 12,ARGV[13] or 13,ARGV[14] or 14,ARGV[15] or 15,ARGV[16] or 16,ARGV[17] or 17,ARGV[18] or 18,ARGV[19] or 19,ARGV[2]}

-- Results with no table
return {}
return {1,nil,3}
return {false,true,{},{1,{2}},{ok='fine'}}
return {unpack{1,2,3}}
return {(unpack{1,2,3})}
return {0,unpack{}}
return {1,2},3
return 1,2,3
return unpack{}
return unpack{{1,2},3}
return {1,2,err='MINE x'}
local function f() return {1,2} end; return f()
for i=1,3 do local j=i; local function f() return j end; if i==2 then return {f(),j} end end

-- Replies in reused tables
local a,b=redis.call('MGET','a','b','c'),redis.call('MGET','a'); a[4]=1; a.x=2; setmetatable(b,{__index=function() return 9 end}); return {#a,b[2]}
local a,b=redis.call('MGET','a'),redis.call('MGET','a','b'); return {#a,#b,tostring(a.x),tostring(b[3]),tostring(getmetatable(b)),tostring(a==b)}
local r={}; for i=1,200 do redis.call('SET','a','v'..i); r[i]=redis.call('MGET','a','b') end; return r

-- RESP3 inside a script
redis.setresp(3); return {type(redis.call('GET','a')),#redis.call('MGET','a','b'),true,false}
redis.setresp(3); return false
redis.setresp(3); return redis.call('GET','a')
redis.setresp(3); redis.call('SET','b',1); local r=redis.call('MGET','a','b'); return {type(r[1]),r[2]}
redis.setresp(3); redis.call('HSET','h','f','v'); local r=redis.call('HGETALL','h'); return {r.map.f,r,redis.call('HGETALL','none')}
redis.setresp(3); redis.call('ZADD','z',1.5,'a','inf','b'); return {tostring(redis.call('ZSCORE','z','a').double),redis.call('ZRANGE','z',0,-1,'WITHSCORES')}
redis.setresp(3); local r=redis.call('INFO','server').verbatim_string; return {r.format,type(r.string)}
redis.setresp(3); redis.setresp(2); return {redis.call('GET','a'),true}
return {type(redis.call('GET','a')),false}
redis.setresp(4)
redis.setresp()
return redis.error_reply('LIMITED x')

-- Arguments that are bound to a call, and arithmetic on what may be strings
redis.call('SET',KEYS[1],''); redis.call('SET','',ARGV[3]); return {redis.call('GET',KEYS[1]),redis.call('GET','')}
return redis.pcall('GET',KEYS[3])
return redis.pcall('GET',nil,'a')
local function f() return 'a','b' end; redis.call('RPUSH',KEYS[1],f(),'c',ARGV[1],f()); redis.call('RPUSH',KEYS[1],f(),ARGV[2]); return redis.call('LRANGE',KEYS[1],0,-1)
local function f() end; return {redis.pcall('PING',f()),redis.pcall('PING',f(),'a'),redis.pcall(f())}
redis.call('SET',KEYS[1],1); KEYS[1]='other'; return redis.call('EXISTS',KEYS[1])
local call=redis.call; call('SET',KEYS[1],tonumber(ARGV[2])); redis.pcall('INCR',KEYS[1]); return redis.call('ECHO',redis.call('GET',KEYS[1]))
local a,b=ARGV[1],ARGV[2]; return {a+b,a-b,a*b,tostring(a/b),a%b,a^2,2^a,-a+1}
local a=ARGV[1]; do local a=setmetatable({},{__add=function() return 'mine' end}); return {a+ARGV[1],ARGV[1]+a} end
local r=redis.call('MGET','a'); return r[1]+1
return ARGV[3]*2
return ARGV[9]*2
redis.setresp(3); redis.call('SADD','s','a'); local r=redis.call('SMEMBERS','s'); return {tostring(r.set.a),r,redis.call('SPOP','s',2),redis.call('SMEMBERS','s')}
redis.call('SADD','s',1,2); return {redis.call('SMISMEMBER','s',1,3),#redis.call('SMEMBERS','s'),redis.call('SPOP','none'),redis.call('SPOP','none',1)}
