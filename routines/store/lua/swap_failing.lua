-- Notes which checks fail, unless another beat has announced a change since the caller read them.
if (call('GET', 'health') or '') ~= table.concat(input.old, ' ') then return false end
call('SET', 'health', table.concat(input.new, ' '))
return true
