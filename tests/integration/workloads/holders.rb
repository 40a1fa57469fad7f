# frozen_string_literal: true

# Holds 50 objects of a class of their own in each way that Ruby has, and then stands still. With the argument `busy` it
# goes on making garbage instead.
# rubocop:disable Style/Documentation, Lint/ConstantDefinitionInBlock, Metrics/BlockLength
require_relative 'helper'
require 'objspace'
require 'set'

module Held
  def self.const_missing(name)
    const_set(name, Class.new)
  end
end

def some(name)
  Array.new(50) { Held.const_get(name).new }
end

def apart(&block)
  Thread.new(&block).join && nil
end

class Box
  def initialize(content)
    @content = content
  end
end

class Link
  def initialize(rest)
    @rest = rest
  end
end

module Shop
  class Catalog
    def self.fill
      @by_id = some(:InClassIvar).each_with_index.to_h.invert
      class_variable_set(:@@all, some(:InClassVariable))
    end
  end
end

Pair = Struct.new(:left, :right)
Wide = Struct.new(*(1..100).map { |number| :"member#{number}" })

def closure
  captured = some(:InClosure)
  -> { captured }
end

def work(ready)
  batch = some(:InLocal)
  ready.close
  sleep
  batch
end

def pause
  parked = some(:InFiber)
  Fiber.yield
  parked
end

# Array#map has its result in a C variable.
def collect(name)
  [*1..50, nil].map { |number| number ? Held.const_get(name).new : yield }
end

def with_ivar(object, name)
  object.instance_variable_set(:@extra, some(name))
  object
end

# Enough different orders of ivars that the class gives up on shapes.
def irregular
  type = Class.new
  20.times { |number| type.new.instance_variable_set(:"@first#{number}", 1) }
  with_ivar(type.new, :InIrregular)
end

def crowded
  object = Box.new(nil)
  200.times { |number| object.instance_variable_set(:"@filler#{number}", number) }
  with_ivar(object, :InCrowded)
end

apart do
  Shop::LIST = some(:InConstant)
  Shop::Catalog.fill
  $journal = some(:InGlobal)
  BOXES = some(:InIvar).map { |object| Box.new(object) }
  SMALL = { 'secret key' => some(:InSmallHash), other: +'secret value' }.freeze
  KEYS = some(:InKey).to_h { |object| [object, 1] }
  FALLBACK = Hash.new(some(:InDefault))
  PAIR = Pair.new(nil, some(:InStruct))
  WIDE = Wide.new.tap { |wide| wide.member99 = some(:InWideStruct) }
  SET = Set.new(some(:InSet))
  QUEUE = Queue.new.tap { |queue| [1, *some(:InQueue)].each { |object| queue << object } }.tap(&:pop)
  SLICE = (some(:InSlice) + [1])[0, 50]
  HANDLER = closure
  BOUND = Box.new(some(:InMethod)).method(:inspect)
  TAGGED = with_ivar(+'text', :InStringIvar)
  TAGGED_PAIR = with_ivar(Pair.new, :InStructIvar)
  TAGGED_TIME = with_ivar(Time.now, :InDataIvar)
  IRREGULAR = irregular
  CROWDED = crowded
  CHAIN = (1..20_000).reduce(nil) { |rest, _| Link.new(rest) }
  TEXTS = Array.new(20) { |number| 'x' * (1000 * number) }
  FIBER = Fiber.new { pause }.tap(&:resume)
  MAPPING_FIBER = Fiber.new { collect(:InFibersCStack) { Fiber.yield } }.tap(&:resume)
  Thread.main[:drafts] = some(:InFiberLocal)
  Thread.main.thread_variable_set(:session, some(:InThreadVariable))
  @top = some(:InMain)
  WEAK = ObjectSpace::WeakMap.new
  DOOMED = some(:Garbage).each { |object| WEAK[object] = object }
end
apart { some(:InExitHandler).then { |farewell| at_exit { farewell } } }
apart { some(:InMethodBody).then { |table| Box.define_method(:table) { table } } }
apart { some(:InFinalizer).then { |notes| ObjectSpace.define_finalizer(BOXES, proc { notes }) } }
Fiber[:request] = some(:InFiberStorage) if Fiber.respond_to?(:[]=)
Ractor.current[:cache] = some(:InRactorLocal) if defined?(Ractor)
ready = Queue.new
Thread.new { work(ready) }
ready.pop
mapping = Queue.new
mapper = Thread.new { collect(:InCStack) { mapping.close && sleep } }
mapping.pop
Thread.pass until mapper.stop?
if defined?(Ractor)
  apart { [1, *some(:InInbox)].each { |object| Ractor.current.send(object.freeze) } }
  Ractor.receive
end

# Nothing is allocated between the last collection and Ruby's count, and the garbage is old.
4.times { GC.start }
counts = ObjectSpace.count_objects
DOOMED.clear
tell(counts: counts, texts: [TEXTS, *TEXTS].sum { |object| ObjectSpace.memsize_of(object) })
sleep unless ARGV[0] == 'busy'
loop do
  Array.new(500) { Box.new(Held::Passing.new) }
  GC.start(full_mark: rand(8).zero?, immediate_sweep: false)
end
# rubocop:enable Style/Documentation, Lint/ConstantDefinitionInBlock, Metrics/BlockLength
