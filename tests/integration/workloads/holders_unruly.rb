# frozen_string_literal: true

# Holds some strings, and then does what its argument says.
require_relative 'helper'

KEPT = Array.new(100_000) { |number| "entry #{number}" }
STEADY = { rows: Array.new(1000) { 'x' * 1000 } }.freeze

case ARGV[0]
when 'grow'
  tell
  $stdin.gets
  KEPT.concat(Array.new(1000) { 'y' * 10_000 })
  puts 'grown'
  $stdout.flush
  sleep
when 'swell'
  GC.disable
  tell
  $stdin.gets
  1_500_000.times { Object.new }
  sleep
when 'shuffle'
  Key = Class.new
  Value = Class.new
  INDEX = Array.new(40_000) { [Key.new, Value.new] }.shuffle.to_h
  tell
  sleep
when 'compact'
  tell
  loop { GC.compact && sleep(rand * 0.1) }
when 'fork'
  tell
  loop { Process.wait(fork { exit! }) }
when 'exit', 'exec'
  tell
  $stdin.gets
  ARGV[0] == 'exec' ? exec('sleep', '100') : exit
when 'native'
  require ARGV[1]
  Treasure = Class.new
  Listed = Class.new
  Thread.new { Object.const_set(:VAULT, Vault.make(*Array.new(3) { Array.new(50) { Treasure.new } })) && nil }.join
  GC.start
  GC.disable
  Thread.new do
    [Array.new(50) { Treasure.new }, *[false] * 8, *Array.new(20) { Listed.new }].reduce(VAULT, :<<) && nil
  end.join
  tell
  sleep
when 'hoard'
  File.write("#{ARGV[1]}/cgroup.procs", Process.pid)
  40.times { KEPT << ('z' * 1_000_000) }
  tell
  $stdin.gets
  loop { KEPT << ('z' * 1_000_000) }
end
