-- Notes which checks fail, unless another beat has announced a change since the caller read them.
if (call('GET', P .. 'health') or '') ~= input.old then return false end
call('SET', P .. 'health', input.new)
return true
