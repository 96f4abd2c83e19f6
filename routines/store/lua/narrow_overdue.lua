-- Moves the end of a routine's overdue slots back to `last`, or with none clears them, if they are as they were read.
--@include deadlines pings
local first, last = span_in('overdue', input.routine)
if first ~= input.seen[1] or last ~= input.seen[2] then return end
if input.excused then widen_span('excused', input.routine, unpack(input.excused)) end
if input.last then return set_span('overdue', input.routine, first, input.last) end
call('HDEL', 'overdue', input.routine)
ping_about(input.routine, 'success')
