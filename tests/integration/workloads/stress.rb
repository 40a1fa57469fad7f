# frozen_string_literal: true

# Prints a sum for each round of a job. Every job reaches the same sums, each in a way that is hard on a profiler.
# A line of input starts the rounds, and the next one halts them. It runs with --disable-gems, so that it starts fast.
require 'rbconfig'

TERMS = 20_000
MAX_CHILDREN = 300 # in all; later rounds do without

def sum(round, terms = 1..TERMS)
  terms.map { |term| { text: (round * term).to_s } }.inject(0) { |total, entry| total + entry[:text].to_i }
end

def shares(count)
  (0...count).map { |index| (index * TERMS / count + 1)..((index + 1) * TERMS / count) }
end

def descend(depth, &block)
  depth.zero? ? yield : descend(depth - 1, &block)
end

# Each child prints its share's sum. None ends before all have been forked.
def in_children(round, count)
  return sum(round) if ($children += count) > MAX_CHILDREN

  reader, writer = IO.pipe
  gate, latch = IO.pipe
  pids = shares(count).each_with_index.map do |terms, index|
    fork do
      latch.close
      $stdout.reopen(writer)
      gate.read
      yield terms, index
      exit!(0)
    end
  end
  [writer, gate, latch].each(&:close)
  pids.each { |pid| raise "a child ended with #{$?}" unless Process.wait2(pid).last.success? }
  reader.readlines.sum(&:to_i).tap { reader.close }
end

# A child tells its own CPU time. Its parent's count would include its exit, which comes after the last sample.
def print_share(round, terms)
  (2 * TERMS / terms.size).times { sum(round, terms) }
  $stdout.syswrite("#{sum(round, terms)}\n")
  $stderr.syswrite("used #{Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID, :microsecond)}\n")
end

# A child that lasts, and does a round whenever it is asked to.
def serve
  used = 0
  while (round = $stdin.gets)
    answer = sum(round.to_i)
    before = used
    used = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID, :microsecond)
    $stderr.syswrite("used #{used - before}\n")
    $stdout.syswrite("#{answer}\n")
  end
  exit!(0)
end

def become_ruby(*arguments)
  exec(RbConfig.ruby, '--disable-gems', __FILE__, 'share', *arguments.map(&:to_s))
end

# Each gives the sum of a round.
module Jobs
  module_function

  def plain(round)
    sum(round)
  end

  def deep(round)
    descend(380) { sum(round) }
  end

  def threads(round)
    shares(40).map { |terms| Thread.new { Fiber.new { sum(round, terms) }.resume } }.sum(&:value)
  end

  def forks(round)
    in_children(round, 6) do |terms, index|
      Process.wait(fork { exit!(0) }) if index == 1
      print_share(round, terms)
      exec('true') if index == 2
    end
  end

  def worker(round)
    $worker ||= IO.popen('-', 'r+') || serve
    $worker.puts(round)
    $worker.gets.to_i
  end

  # So many short waits that few are watched, and then long ones from the same place.
  def naps(round)
    Array.new(4) { Thread.new { [*[0.001] * 50, 0.4].each { |seconds| sleep seconds } } }.each(&:join)
    sum(round)
  end

  def deep_forks(round)
    descend(380) { forks(round) }
  end

  def crowd(round)
    round == 1 ? in_children(round, 80) { |terms| print_share(round, terms) } : sum(round)
  end

  def execs(round)
    in_children(round, 3) do |terms, index|
      arguments = [round, terms.first, terms.last, index]
      # A thread that executes a program takes its process's id, and nothing reports the end of its own.
      index == 1 ? Thread.new { become_ruby(*arguments) }.join : become_ruby(*arguments)
    end
  end

  def gc_stress(round)
    GC.stress = round.even? ? true : 1 # 1 leaves out the major collections
    first = sum(round, 1..4)
    GC.stress = false
    first + sum(round, 5..TERMS)
  end

  def compaction(round)
    GC.auto_compact = true
    $kept = Array.new(TERMS) { |index| (round * (index + 1)).to_s }
    round.even? ? GC.compact : GC.start
    $kept.sum(&:to_i)
  end

  # A generation's number is in its class, its method and its file.
  def reloading(round)
    shares(20).each_with_index.sum do |terms, index|
      number = round * 20 + index
      TOPLEVEL_BINDING.eval("class Code#{number}; def run#{number}(*given); sum(*given); end; end", "code#{number}.rb")
      Object.send(:remove_const, "Code#{number}").new.send("run#{number}", round, terms)
    end
  end
end

if ARGV[0] == 'share'
  round, first, last, execs_left = ARGV.drop(1).map(&:to_i)
  become_ruby(round, first, last, execs_left - 1) if execs_left > 0
  print_share(round, first..last)
  exit
end

$stdout.sync = true
$children = 0
round = 0
heirs = []
puts "halted #{Process.pid}"
while $stdin.read(1)
  puts "#{round += 1} #{Jobs.send(ARGV[round % ARGV.size], round)}" until IO.select([$stdin], nil, nil, 0)
  $stdin.read(1)
  # It inherits the breakpoints, and runs into none of them.
  heirs << fork { sleep }
  puts "allocated #{GC.stat(:total_allocated_objects)}"
  puts "halted #{Process.pid}"
end
heirs.each { |pid| Process.kill(:KILL, pid) }
$worker&.close
Process.waitall
