# frozen_string_literal: true

# New code is on the stack of a new thread while the heap is compacted. It lies above many holes, so it moves.
require_relative 'helper'

def settle
  ARGV[0] == 'auto_compact' ? GC.start : GC.compact
end

GC.auto_compact = true if ARGV[0] == 'auto_compact'
8.times do |number|
  kept = Array.new(60_000) { |index| "s#{index}" * (1 + (index % 4 * 8)) }
  TOPLEVEL_BINDING.eval(<<~RUBY, "/stage#{number}.rb", 1)
    class Stage#{number}
      def self.start; Thread.new { new.go }; end
      def go; [1].each { self.class.finish }; end
      def self.finish; settle; end
    end
  RUBY
  kept.select!.with_index { |_, index| (index % 5).zero? }
  Object.const_get("Stage#{number}").start.join
end
tell
