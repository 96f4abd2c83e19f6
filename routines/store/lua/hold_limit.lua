-- Lets nothing start under a limit for a while, or under one agent's share of it. A longer hold stays.
--@include erased
if is_erased(input.agent) then return end
bulk('ZREM', 'limit:holds', oldest('limit:holds', now, 100))
call('ZADD', 'limit:holds', 'GT', digits(now + input.length), input.name .. '\t' .. input.agent)
