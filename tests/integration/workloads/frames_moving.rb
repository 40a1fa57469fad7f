# frozen_string_literal: true

# New code is on the stack of a new thread while the heap is compacted. It lies above many holes, so it moves.
require_relative 'helper'

def settle
  ARGV[0] == 'auto_compact' ? GC.start : GC.compact
end

GC.auto_compact = true if ARGV[0] == 'auto_compact'
3.times do |number|
  kept = Array.new(100_000) { |index| "s#{index}" }.select.with_index { |_, index| (index % 3).zero? }
  TOPLEVEL_BINDING.eval(<<~RUBY, "/stage#{number}.rb", 1)
    class Stage#{number}
      def self.start; Thread.new { new.go }; end
      def go; [1].each { self.class.finish }; end
      def self.finish; settle; end
    end
  RUBY
  Object.const_get("Stage#{number}").start.join
  kept.clear
end
tell
