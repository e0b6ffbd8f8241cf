! An average-pooling layer without padding. Arrays are (width, height, channels, batch).
module avgpool2d_layer
  use, intrinsic :: iso_fortran_env, only: real32, real64
  implicit none
  private

  type, public :: avgpool2d
    integer :: pool(2) = 2, stride(2) = 2  ! width first
  contains
    procedure :: forward, backward
  end type

contains

  pure subroutine forward(layer, x, y)
    class(avgpool2d), intent(in) :: layer
    real(real32), intent(in) :: x(:, :, :, :)
    real(real32), intent(out) :: y(:, :, :, :)
    integer :: i, j, channel, sample, first(2), last(2)

    do concurrent (sample = 1:size(y, 4), channel = 1:size(y, 3))
      do j = 1, size(y, 2)
        do i = 1, size(y, 1)
          first = ([i, j] - 1) * layer%stride + 1
          last = first + layer%pool - 1
          associate (window => x(first(1):last(1), first(2):last(2), channel, sample))
            y(i, j, channel, sample) = real(sum(real(window, real64)) / size(window), real32)
          end associate
        end do
      end do
    end do
  end subroutine

  pure subroutine backward(layer, dy, dx)
    class(avgpool2d), intent(in) :: layer
    real(real32), intent(in) :: dy(:, :, :, :)
    real(real32), intent(out) :: dx(:, :, :, :)
    integer :: i, j, channel, sample, first(2), last(2)

    dx = 0
    do concurrent (sample = 1:size(dy, 4), channel = 1:size(dy, 3))
      do j = 1, size(dy, 2)
        do i = 1, size(dy, 1)
          first = ([i, j] - 1) * layer%stride + 1
          last = first + layer%pool - 1
          associate (window => dx(first(1):last(1), first(2):last(2), channel, sample))
            window = window + dy(i, j, channel, sample) / size(window)
          end associate
        end do
      end do
    end do
  end subroutine

end module
