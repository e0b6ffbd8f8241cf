! The layer as C functions.

subroutine layer_forward(x, x_size, y, y_size, pool, stride) bind(C)
  use, intrinsic :: iso_c_binding, only: c_float, c_int
  use avgpool2d_layer, only: avgpool2d
  implicit none
  integer(c_int), intent(in) :: x_size(4), y_size(4), pool(2), stride(2)
  real(c_float), intent(in) :: x(x_size(1), x_size(2), x_size(3), x_size(4))
  real(c_float), intent(out) :: y(y_size(1), y_size(2), y_size(3), y_size(4))
  type(avgpool2d) :: layer

  layer = avgpool2d(pool, stride)
  call layer%forward(x, y)
end subroutine

subroutine layer_backward(dy, y_size, dx, x_size, pool, stride) bind(C)
  use, intrinsic :: iso_c_binding, only: c_float, c_int
  use avgpool2d_layer, only: avgpool2d
  implicit none
  integer(c_int), intent(in) :: y_size(4), x_size(4), pool(2), stride(2)
  real(c_float), intent(in) :: dy(y_size(1), y_size(2), y_size(3), y_size(4))
  real(c_float), intent(out) :: dx(x_size(1), x_size(2), x_size(3), x_size(4))
  type(avgpool2d) :: layer

  layer = avgpool2d(pool, stride)
  call layer%backward(dy, dx)
end subroutine
