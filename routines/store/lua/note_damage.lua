--@include damage
note_damage(input.what)
