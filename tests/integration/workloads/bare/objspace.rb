# frozen_string_literal: true

# Lets a workload run on a Ruby that cannot load an extension. Its sizes are then unknown.
module ObjectSpace
  def self.memsize_of(_object)
    0
  end
end
