-- Notes that a beat could not use Redis until now. Several beats' reports of one outage make one record.
local outage, last = {first = now - input.length, last = now}, decode(call('LINDEX', 'outages', 0))
if last and last.last >= outage.first then
  outage.first = math.min(outage.first, last.first)
  return call('LSET', 'outages', 0, cjson.encode(outage))
end
call('LPUSH', 'outages', cjson.encode(outage))
call('LTRIM', 'outages', 0, Limit.KEEP_OUTAGES - 1)
