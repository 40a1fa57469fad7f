# frozen_string_literal: true

# As much of JSON as helper.rb uses, for the Rubies that cannot load an extension.
module JSON
  def self.generate(value)
    case value
    when Hash then "{#{value.map { |key, item| "#{generate(key.to_s)}:#{generate(item)}" }.join(',')}}"
    when Array then "[#{value.map { |item| generate(item) }.join(',')}]"
    when nil then 'null'
    else value.inspect
    end
  end
end
