--@include audit
note_change(input.change)
