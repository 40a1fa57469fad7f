# frozen_string_literal: true

# For memory.rb: Ractors that make garbage, and so collect, while they keep some objects.

# Gives the objects, which are shareable.
def hoard_amid_litter(count, spacing)
  Array.new(count) do
    litter(rand(2 * spacing))
    Kept.new.freeze
  end.freeze
end

# Returns once each has its objects, which it holds in a local until it is sent a message.
def start_hoarders(ractors, count, spacing)
  $hoarders = Array.new(ractors) do
    Ractor.new(Ractor.current, count, spacing) do |parent, *arguments|
      treasure = hoard_amid_litter(*arguments)
      GC.start(full_mark: false)
      parent.send(:ready)
      Ractor.receive ? treasure : nil
    end
  end
  ractors.times { Ractor.receive }
end

# The objects of the first `keeping` outlive their Ractors.
def join_hoarders(keeping)
  $hoarders.each_with_index { |ractor, index| ractor.send(index < keeping) }
  $kept = $hoarders.map(&:value)
  nil
end
