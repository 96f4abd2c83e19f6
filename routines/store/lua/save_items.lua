-- Stores a page of a parallel step's items, as pairs of a number and JSON. Returns false to a superseded attempt.
--@include results
local flow = held_job(input.id, input.token)
if not flow then return false end
if flow.results ~= input.name then
  touch(flow)
  drop_results(flow)
  flow.results = input.name
end
add_pair(input.items, 'step', input.step)
commit('HSET', results_key(flow), input.items)
return true
