# frozen_string_literal: false

# What memory.rb can be asked to do. The literals here must allocate, so they are not frozen.
require 'objspace'
require 'set'

class Kept; end
class Litter; end
class Größe; end
class Extended; end
# Only there to be included.
module Extension; end

# Too wide for the smallest slot.
class Wide
  def initialize
    @a = @b = @c = @d = @e = @f = @g = @h = @i = @j = @k = @l = 0
  end
end

$anonymous = Class.new
$kept = []
GC.stat(:count) # its first call makes the symbols for its keys

def allocated
  before = GC.stat(:total_allocated_objects)
  yield
  GC.stat(:total_allocated_objects) - before
end

def litter(count)
  count.times { Litter.new }
  count
end

def wide_litter(count)
  count.times { Wide.new }
  count
end

def keep(count)
  count.times { $kept << Kept.new }
  count
end

# Leaves three free slots beside each object, so that a compaction has somewhere to move them.
def keep_scattered(count)
  GC.disable
  count.times do
    $kept << Kept.new
    3.times { Litter.new }
  end
  GC.enable
  count
end

# A Ractor may not use a global variable. Frozen objects leave it without being copied.
def hoard(count)
  Array.new(count) { Kept.new.freeze }.freeze
end

def keep_for_now(count)
  count.times { ($for_now ||= []) << Kept.new }
  count
end

# Marking is conservative, so a stale pointer to the array must keep nothing.
def let_go
  $for_now.fill(nil).clear
  nil
end

def moved_by
  before = $kept.map { |object| ObjectSpace.dump(object)[/0x\h+/] }
  yield
  $kept.zip(before).count { |object, address| ObjectSpace.dump(object)[/0x\h+/] != address }
end

def on_two_pools(rounds, narrow, wide)
  rounds.times do
    litter(narrow)
    wide_litter(wide)
  end
end

# The same, in runs of random lengths, so that no GC cycle can keep step with them. Gives the two counts.
def on_two_pools_unevenly(rounds)
  narrow = wide = 0
  rounds.times do
    narrow += litter(rand(180))
    wide += wide_litter(rand(120))
  end
  [narrow, wide]
end

# Keeps objects until the allocations between two collections are a multiple of the period.
def align_cycle(period)
  4.times do
    cycle = Array.new(2) { litter_until_collection }.last
    keep(cycle % period)
  end
end

def litter_until_collection
  collections = GC.count
  count = 0
  count += litter(1) while GC.count == collections
  count
end

# Allocates one of each class in turn. Its naps let a profiler run on a busy machine.
def in_turn(classes, rounds)
  align_cycle(classes.size)
  rounds.times do |round|
    classes.each(&:new)
    sleep 0.001 if (round % 2000).zero?
  end
end

def named_classes(count)
  Array.new(count) { |index| Object.const_set(:"Sort#{index}", Class.new) }
end

def anonymous(count)
  count.times { $anonymous.new }
end

def extended(count)
  count.times { Extended.new.extend(Extension).singleton_class }
end

def non_ascii(count)
  count.times { Größe.new }
end

# Kernel#proc moves the variables to the heap, where they are the VM's own object.
def closure(value)
  proc { value }
end

# Array#product works in an array that has no class.
def hidden(pair, count)
  count.times { pair.product(pair) { nil } }
end

def literals
  _number = 1
  _empty = []
  _text = 'text'
  _pair = [1, 2]
  _table = { a: 1 }
  _bare = {}
  _object = Litter.new
  {}
end

def strings(count)
  count.times { |index| $kept << 'x' * (index * 7) }
end

def arrays(count)
  count.times { |index| $kept << Array.new(index) }
end

def hashes(count)
  count.times { |index| $kept << (0...index).each_with_object({}) { |key, hash| hash[key] = key } }
end

def objects(count)
  count.times { $kept << Wide.new }
end

def frozen_strings(count)
  count.times { $kept << ('x' * 1000).freeze }
end

Row = Struct.new(*Array.new(100) { |index| :"column#{index}" })

def structs(count)
  count.times { $kept << Row.new }
end

def sets(count)
  count.times { |index| $kept << Set.new(0...index) }
end

def bignums(count)
  count.times { |index| $kept << (1 << (1000 + (index * 50))) }
end

def regexps(count)
  count.times { |index| $kept << Regexp.new('(a|b+)' * index) }
end

def matches(count)
  pattern = Regexp.new('(a)' * 100)
  count.times { $kept << pattern.match('a' * 100) }
end

def files(count)
  count.times { $kept << File.open(__FILE__).tap(&:getc) }
end

def size_of(job, count)
  send(job, count)
  $kept.last(count).sum { |object| ObjectSpace.memsize_of(object) }
end

def buffer
  $buffer = String.new
  nil
end

def grow_buffer(bytes)
  $buffer << 'x' * bytes
  ObjectSpace.memsize_of($buffer)
end
