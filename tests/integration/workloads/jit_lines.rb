# frozen_string_literal: true

# Methods whose time is on known lines. Each such line ends with its share, and the rest of its method costs little.
require_relative 'helper'

# Each takes a name, for a call whose stored pc then goes stale.
class Lines
  LONG = ('x' * 200_000).freeze
  TWIN = ('x' * 200_000).freeze
  attr_reader :step

  def initialize
    @step = 3
    @long = LONG
    @twin = TWIN
  end

  def after_a_call(name)
    label = name.upcase
    i = x = 0
    (x = (x + (i * 7)) & 0xffff; i += 1) while i < 40_000 # 100%
    label.size + x
  end

  def three_loops(_name)
    i = j = k = x = 0
    (x = (x + (i * 7)) & 0xffff; i += 1) while i < 10_000 # 50%
    (x = (x + (j * 7)) & 0xffff; j += 1) while j < 6_000 # 30%
    (x = (x + (k * 7)) & 0xffff; k += 1) while k < 4_000 # 20%
    x
  end

  def branches(_name)
    turn = x = 0
    while turn < 4
      i = 0
      if turn == 2
        (x = (x + (i * 7)) & 0xffff; i += 1) while i < 5_000 # 25%
      elsif turn > 9
        x = (x + (i * 9)) & 0xff
      else
        (x = (x + (i * 7)) & 0xffff; i += 1) while i < 5_000 # 75%
      end
      turn += 1
    end
  end

  def in_a_block(name)
    2.times do
      label = name.upcase
      i = x = 0
      (x = (x + (i * 7)) & 0xffff; i += 1) while i < 40_000 # 100%
      label.size + x
    end
  end

  def seven
    7
  end

  def inlined_calls(name)
    label = name.upcase
    i = x = 0
    (x = (x + (step * seven)) & 0xffff; i += 1) while i < 40_000 # 100%
    label.size + x
  end

  def short_c_calls(name)
    list = [name.size, 2, 3, 4]
    i = x = 0
    (x ^= list[i & 3] ^ list[x & 3]; i += 1) while i < 10_000 # 100%
    list.size + x
  end

  def long_c_call(name)
    label = name.upcase
    i = 0
    while i < 60
      i += 1
      same = @long == @twin # 100%
      i += 1
    end
    label.size + i if same
  end

  def long_c_call_alone(_name)
    @long == @twin # 100%
  end
end

lines = Lines.new
shares = Hash.new { |all, name| all[name] = {} }
name = nil
File.foreach(__FILE__).with_index(1) do |text, number|
  name = text[/^  def (\w+)/, 1] || name
  shares[name][number] = text[/# (\d+)%$/, 1].to_f / 100 if text.match?(/# \d+%$/)
end
shares.each_key do |method|
  from = thread_cpu
  2.times { lines.public_send(method, 'a') } until thread_cpu - from > Float(ARGV[0])
end
tell(shares)
