# frozen_string_literal: true

# An old class works without a name, and then with one. No collection comes between.
require_relative 'helper'

anonymous = Class.new do
  def work
    burn(0.05)
  end
end
4.times { GC.start }
GC.disable
anonymous.new.work
Late = anonymous
Thread.current.name = 'later'
Late.new.work
tell
