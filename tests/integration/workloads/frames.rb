# frozen_string_literal: true

# One hold under each kind of frame that a backtrace can show.
require_relative 'hold'

# The namespace, with methods of its own.
module Orchard
  hold 'module body'

  def self.open
    hold 'module singleton'
  end

  def weigh(name)
    hold name
  end
  module_function :weigh

  # Prepended.
  module Pruning
    def grow
      hold 'prepended'
      super
    end
  end

  # Included and extended.
  module Watering
    def water(name)
      hold name
    end
  end

  # The superclass.
  class Plant
    def self.sow
      hold 'inherited singleton'
    end

    def grow
      hold 'super'
    end
  end

  # Most kinds of method.
  class Tree < Plant
    prepend Pruning
    include Watering
    extend Watering
    hold 'class body'

    class << self
      hold 'singleton class body'

      def graft
        hold 'class singleton'
      end
    end

    def grow
      [1].each { super() }
    end

    def pick(name)
      hold name
    end
    alias harvest pick

    def +(other)
      hold other
    end

    define_method(:shake) { hold 'define_method' }
    define_singleton_method(:count) { hold 'define_singleton_method' }

    def method_missing(name)
      hold "method_missing #{name}"
    end

    def respond_to_missing?(*)
      true
    end

    def climb
      [1].each do
        hold 'block'
        2.times do
          hold 'block in block'
          tap { hold 'three blocks' }
        end
      end
    end

    def fall
      raise 'storm'
    rescue RuntimeError
      hold 'rescue'
      [1].each { hold 'block in rescue' }
    ensure
      hold 'ensure in passing'
    end

    def burn_down
      raise 'fire'
    ensure
      hold 'ensure while raising'
    end

    def match
      hold 'after a match' if 'pear' =~ /(ea)/ && Regexp.last_match(1)
    end

    def escaping
      proc { hold 'escaped block' }
    end

    def evaluate
      eval("hold 'eval in method'", binding, __FILE__, __LINE__)
      eval("[1].each { hold 'block in eval' }", binding, __FILE__, __LINE__)
      instance_eval("hold 'instance_eval string'", __FILE__, __LINE__)
      instance_eval { hold 'instance_eval block' }
      Tree.class_eval("hold 'class_eval string'", __FILE__, __LINE__)
      Tree.class_eval { hold 'class_eval block' }
    end
  end

  # Aliases an inherited method.
  class Sapling < Tree
    alias pluck pick
  end

  # A refinement.
  module Polish
    refine Tree do
      def polish
        hold 'refined'
      end
    end
  end
end

using Orchard::Polish

tree = Orchard::Tree.new
Orchard.open
Orchard.weigh('module_function')
Object.new.extend(Orchard).send(:weigh, 'module_function as instance method')
Orchard::Tree.sow
Orchard::Tree.graft
Orchard::Tree.count
Orchard::Tree.water('extended')
tree.water('included')
tree.harvest('aliased')
Orchard::Sapling.new.pluck('aliased in subclass')
tree.method(:pick).call('Method#call')
tree.public_send(:+, 'operator')
%i[grow shake bloom climb fall match evaluate].each { |name| tree.public_send(name) }
tree.polish
tree.escaping.call
begin
  tree.burn_down
rescue RuntimeError
  hold 'rescue at top level'
end

def tree.lean
  hold 'object singleton'
end
tree.lean

nameless = Class.new do
  def self.make
    hold 'anonymous singleton'
  end

  def work(name)
    hold name
  end
end
nameless.make
nameless.new.work('anonymous')
Orchard.const_set(:Named, nameless)
GC.start
nameless.new.work('named later')

inner = Module.new.const_set(:Inner, Class.new)
inner.class_eval("def work; hold 'inside anonymous module'; end", __FILE__, __LINE__)
inner.new.work

crowded = Class.new
700.times { |index| crowded.instance_variable_set("@field#{index}", index) }
Orchard.const_set(:Crowded, crowded)
crowded.class_eval("def work; hold 'many ivars'; end", __FILE__, __LINE__)
crowded.new.work

marks = [1, 9, 20, 100, 171, 1000, 4999]
lines = (1..5000).map { |line| marks.include?(line) ? "hold 'line #{line}'" : 'sum += 1' }
Orchard::Tree.class_eval(['def long(sum)', *lines, 'end'].join("\n"), 'long.rb', 0)
tree.long(0)

eval("hold 'eval at top level'", binding, __FILE__, __LINE__)
eval("hold 'eval without a file'")
require_relative 'frames_required'
enter(Fiber.new { [1].each { hold 'fiber' } }, :resume)
enter(Enumerator.new { |out| out << hold('external enumerator') }, :next)
inner = Fiber.new { loop { hold(Fiber.yield || 'fiber resumed again, by another') } }.tap(&:resume)
enter(Enumerator.new { |out| out << enter(Fiber.new { enter(inner, :resume) }, :resume) }, :peek)
Thread.new { hold 'thread' }.join
{ a: 1 }.each_pair { hold 'C method under its other name' }
{ a: 1 }.each_with_index { hold 'C block' }
Dir.chdir('.') { hold 'C singleton method' }
tell HOLDS
