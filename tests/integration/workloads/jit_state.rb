# frozen_string_literal: true

# Tells which JIT Ruby says is on, and enables YJIT when it is sent a line. With `closure`, it also has generated code
# that is no JIT's.
require_relative 'helper'

if ARGV.include?('closure')
  require 'fiddle'
  CLOSURE = Fiddle::Closure::BlockCaller.new(Fiddle::TYPE_INT, []) { 0 }
end

tell(jit: %w[YJIT ZJIT RJIT MJIT].find { |name| RubyVM.const_defined?(name) && RubyVM.const_get(name).enabled? })
RubyVM::YJIT.enable if $stdin.gets
sleep
