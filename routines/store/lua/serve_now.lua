-- Has a beat look at these resources at once.
--@include waiting
for _, resource in ipairs(input.resources) do serve_by(resource, now) end
