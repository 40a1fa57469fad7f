# frozen_string_literal: true

# Threads that start and end, and report how long each lived and how much of that went where.
require_relative 'helper'

def timed
  from = wall_clock
  yield
  wall_clock - from
end

def nap(seconds)
  sleep seconds
end

def live(name, seconds, work = seconds / 4)
  born = wall_clock
  Thread.new do
    Thread.current.name = name
    started = wall_clock
    cpu = thread_cpu
    napped = timed { nap(seconds) }
    cpu += burn(work)
    napped += timed { nap(seconds) }
    { life: wall_clock - born, block: wall_clock - started, nap: napped, cpu_in_naps: thread_cpu - cpu }
  end
end

# Each works for long enough to get a CPU sample, without which its work would count toward its naps.
def staggered
  threads = { 'short' => 0.15, 'long' => 0.4 }.map do |name, seconds|
    sleep 0.1
    [name, live(name, seconds, 0.15)]
  end
  threads.map { |name, thread| [name, thread.value] }.to_h
end

# Ruby keeps a native thread for a while after its Ruby thread has ended. That time is nobody's.
def relay
  lives = { 'even' => Hash.new(0), 'odd' => Hash.new(0) }
  60.times do |turn|
    name = turn.even? ? 'even' : 'odd'
    live(name, turn.even? ? 0.002 : 0.006).value.each { |part, seconds| lives[name][part] += seconds }
    sleep 0.005
  end
  sleep 0.3
  lives
end

# Each depth of the native stack is a kind of wait, and the kinds share the stacks that may be taken.
def relay_amid_waits
  Thread.new do
    Thread.current.name = 'napper'
    (0...40).cycle { |depth| nap_below(depth) }
  end
  relay
end

def nap_below(depth)
  depth.zero? ? nap(0.003) : [depth - 1].each { |less| nap_below(less) }
end

# Amid so many waits that few are watched, sleepers take over the native threads of others that have ended.
def heirs
  Thread.new { nap(0.0003) while Thread.main.alive? }
  Array.new(8) { Thread.new { nap(0.1) } }.each(&:join)
  sleep 0.5
  threads = Array.new(8) do |number|
    Thread.new do
      Thread.current.name = "heir #{number}"
      from = wall_clock
      nap(1.2)
      [Thread.current.name, wall_clock - from]
    end
  end
  threads.map(&:value).to_h
end

def forked
  born = wall_clock
  reader, writer = IO.pipe
  child = fork do
    napped = timed { nap(0.4) }
    burn(0.1)
    writer.write(JSON.generate(life: wall_clock - born, nap: napped))
    exit!(0)
  end
  writer.close
  Process.wait(child)
  JSON.parse(reader.read).merge(pid: child)
end

def before_exec
  sleep 0.4
end

def replaced
  live('doomed', 60)
  exec(RbConfig.ruby, __FILE__, 'successor', timed { before_exec }.to_s)
end

def successor
  { before: Float(ARGV[1]), nap: timed { nap(0.6) } }
end

def detached
  { life: timed { Process.detach(spawn('sleep', '0.6')).join } }
end

def ractors
  Warning[:experimental] = false
  skip_teardown
  started = [0.3, 0.6].map do |seconds|
    Ractor.new(seconds) do |length|
      Thread.current.name = "ractor #{length}"
      ["ractor #{length}", timed { nap(length) && burn(0.2) }]
    end
  end
  started.to_h { |ractor| ractor.respond_to?(:value) ? ractor.value : ractor.take }
end

sleep Float(ENV['WARM_UP_SECONDS']) if ENV.key?('WARM_UP_SECONDS') # see hold.rb
tell(send(ARGV.fetch(0)))
