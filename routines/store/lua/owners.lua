-- Returns the owner of each id that a source owns.
--@include owners
return owners_of(input.of, input.ids)
