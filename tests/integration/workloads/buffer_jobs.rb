# frozen_string_literal: false

# Ways to make a large object, for memory.rb to load. Each has a method of its own, to be found in the stack.
require 'zlib'

TEXT = 'x' * 300_000
DEFLATED = Zlib.deflate(TEXT)
NUMBERS = (1..3000).to_a.freeze
TABLE = NUMBERS.zip(NUMBERS).to_h

def repeated
  'b' * 1_000_000
end

def just_large
  'b' * 20_000
end

def interpolated
  "a#{TEXT}b"
end

def appended
  Array.new(200, TEXT[0, 1000]).each_with_object('') { |part, text| text << part }
end

def inflated
  Zlib.inflate(DEFLATED)
end

def filled
  Array.new(30_000, 0)
end

def pushed
  NUMBERS.each_with_object([]) { |number, list| list.push(number, number, number) }
end

def indexed
  NUMBERS.each_with_object({}) { |number, table| table[number] = 1 }
end

def copied
  TABLE.dup
end

def cleared_string
  ('b' * 200_000).clear
end

def cleared_again
  $reused ||= String.new
  File.open(__FILE__) { |file| file.read(200_000, $reused).clear }
end

def cleared_array
  Array.new(25_000, 0).clear
end

# Keeps every second one, and gives the size of those.
def keep_large(job, count)
  objects = Array.new(count) { [send(job), send(job)].first }
  $kept << objects
  objects.sum { |object| ObjectSpace.memsize_of(object) }
end

# The copies share one buffer, which a hidden string takes over.
def shared_three_ways
  text = 'c' * 1_000_000
  $kept << text.dup << text.dup << text[1..-1]
  text.bytesize
end

def add_to_journal(times)
  $journal ||= String.new
  times.times { $journal << TEXT }
  ObjectSpace.memsize_of($journal)
end

# Among so many small objects that a sample by count meets none of the large ones.
def leak_rarely(count)
  count.times do
    litter(2000)
    $kept << repeated
  end
  count * 1_000_000
end

# Of the size that `just_large` asks for.
def malloc_for_nobody(count)
  require 'fiddle'
  count.times { Fiddle.free(Fiddle.malloc(20_001)) }
end

def leak_in_flood
  $kept << String.new(capacity: 20_000)
end

# Each takes less time than a trap does. Gives their bytes, and those of the ones that it has kept.
def flood_with_buffers(seconds)
  finish = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + seconds
  rounds = 0
  while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < finish
    499.times { String.new(capacity: 20_000) }
    leak_in_flood
    rounds += 1
  end
  [rounds * 500 * 20_000, rounds * 20_000]
end

def collect_often(times)
  times.times do
    litter(50)
    GC.start(full_mark: false)
  end
end

def storm(seconds)
  finish = Time.now + seconds
  collect_often(20) while Time.now < finish
end

# Each large string outlives many minor collections, or is gone after the first. Gives the bytes of either kind.
def leak_in_storm(count)
  count.times do
    $kept << repeated
    filled
    collect_often(30)
  end
  [count * 1_000_000, count * 240_000]
end

def malloc_beside_strings
  Fiddle.free(Fiddle.malloc(TEXT.dup.size + "#{TEXT.size} bytes".size))
end

def made_by_zlib
  Zlib::Inflate.new.tap { |stream| stream.avail_out = TEXT.size }.close
end

def appended_once
  'start'.concat(TEXT)
end

# Nothing that these ask for outlives the next collection. Gives the bytes of each kind.
def requests_in_storm(count)
  (%i[malloc_beside_strings made_by_zlib appended_once] * count).each do |job|
    send(job)
    collect_often(30)
  end
  count * TEXT.size
end
