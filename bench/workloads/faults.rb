# frozen_string_literal: true

# Does nothing but map memory, write to each page, and unmap it.
require 'fiddle'
require_relative 'meter'

BYTES = 1 << 20

#: (Symbol, Integer) -> Fiddle::Function
def libc(name, arguments)
  Fiddle::Function.new(Fiddle::Handle::DEFAULT[name.to_s], [Fiddle::TYPE_LONG] * arguments, Fiddle::TYPE_LONG)
end

mmap = libc(:mmap, 6)
memset = libc(:memset, 3)
munmap = libc(:munmap, 2)
meter = Meter.new
loop do
  address = mmap.call(0, BYTES, 3, 0x22, -1, 0) # readable and writable; private and anonymous
  memset.call(address, 1, BYTES)
  munmap.call(address, BYTES)
  meter.tick
end
