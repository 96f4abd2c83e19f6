-- Makes as many of a fan-out's children as can go, from these lists. With `is_replaced` it makes none, and counts
-- their agents as skipped for overlap. Returns the children to send, and those that ended at once.
--@include children
local parent = job_by(input.id)
caller_sends = input.sends and send_all
for _, name in ipairs(input.names) do
  local list = input.is_replaced and parent and parent.state == State.FANNED and agent_list(parent.id, name)
  if list and list.left and not list.is_replaced then
    touch(parent)
    parent.overlapped, parent.open = (parent.overlapped or 0) + list.left, parent.open - list.left
    parent.unmade, list.is_replaced = nonzero(parent.unmade - list.left), true
    settle_parent(parent)
  end
  make_children(input.id, name)
end
local ended = {}
for _, job in ipairs(changed) do
  if job.parent == input.id and not UNFINISHED[job.state] then ended[#ended + 1] = job.id end
end
return {ready = ready_jobs(), ended = ended, is_done = budget > 0}
