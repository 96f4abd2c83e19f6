-- Puts a new verdict in place of a routine's excused slots, if they are as they were read.
--@include verdicts
local first, last = span_in('excused', input.routine)
if first ~= input.seen[1] or last ~= input.seen[2] then return end
call('HDEL', 'excused', input.routine)
record_verdict(input.routine, input.verdict)
