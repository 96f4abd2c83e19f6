-- Gives a running job one more permit of a rate. Returns the time, and when to ask again if it must wait.
--@include erased gates/limits
if is_erased(input.agent) then return {now = now} end
limits_gate.assume(input.name, input.limit)
return {now = now, again = limits_gate.take_one_more(input.name .. '\t' .. input.agent, input.member)}
