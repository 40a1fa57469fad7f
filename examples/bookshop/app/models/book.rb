# frozen_string_literal: true

# A title in the catalogue.
class Book < ActiveRecord::Base
  has_many :reviews
end
